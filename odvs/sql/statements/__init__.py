"""UPDATE, DELETE, INSERT and MERGE on the local engine.

Read api.py first: it runs a script as one commit. parse.py restates each statement as queries,
evaluate.py runs those in DuckDB, and assignment.py makes sure that no value changes on its way into
a column. edited_table.py keeps the edits beside the head's rows, and commit.py checks and commits
them.
"""
