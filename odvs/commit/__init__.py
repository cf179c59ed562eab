"""The transaction through which every commit passes.

Read transaction.py first. gate.py checks a commit's rows, schema_rules.py its schema changes, and
ref_names.py its branch and version names.
"""
