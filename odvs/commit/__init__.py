"""The transaction through which every commit passes.

Read transaction.py first. gate.py checks a commit's rows, schema_rules.py its schema changes,
ref_names.py its branch and version names, and commit_time.py the time that an import gives it.
"""
