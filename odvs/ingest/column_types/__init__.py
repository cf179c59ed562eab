"""Giving the text columns of a delivery their types.

Read assign.py first. plans.py collects what is known before the values are looked at, problems.py
has the errors and warnings, and collisions.py keeps text where a type would lose something.
"""
