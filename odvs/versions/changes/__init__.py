"""`changes`: the rows that were inserted, deleted and updated between two revisions.

Read api.py first. steps.py chooses the commits, columns.py the one schema that their rows are given
in, and rows.py finds each commit's changes.
"""
