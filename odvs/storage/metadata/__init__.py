"""A table's metadata: snapshots, refs, schemas, partitioning and what ODVS adds to them.

Read table.py first, then commit_metadata.py for what ODVS stores about a commit, and head.py for
the state that a commit starts from. A "foreign" table or snapshot is one that another engine made.
"""
