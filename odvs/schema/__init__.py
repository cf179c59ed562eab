"""Schema evolution, column names and type names.

Read evolution.py first. column_names.py matches headers to columns, and renames.py detects renamed
ones. dtypes.py parses the type names of a contract, and type_names.py those of a column that is
created or altered.
"""
