"""The sensors: files that arrive, commits from outside, and inputs that change.

Read arrivals.py first. It asks for runs through launching.py, as derived.py does.
"""
