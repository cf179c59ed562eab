"""Arrow building blocks that every layer shares: tables of any size, types and exact values.

Read rows.py first, for the table that the rest of ODVS passes around. Then types.py has the types
that ODVS works in, and exact.py says when two values are equal.
"""
