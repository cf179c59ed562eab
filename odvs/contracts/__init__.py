"""Contracts, keys and constraints, and checking rows against them.

Read contract.py first, which defines a contract, and then checker.py, which checks one.
change_bounds.py checks its rules about the size of a change, and constraints.py and keys.py check
the rest. failing_rows.py finds the rows at fault.
"""
