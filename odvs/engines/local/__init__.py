"""The engine for one machine, on Arrow, NumPy and DuckDB.

Read comparison.py first, which finds the added, removed and changed rows with the help of
matching.py. query.py runs SQL.
"""
