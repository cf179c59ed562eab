"""Writing data files and manifests, and committing snapshots and refs.

A commit passes through difference.py, which writes the rows that changed, and then commit.py, which
lands the snapshot. Read those first. refs.py changes branches and tags.
"""
