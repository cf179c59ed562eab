"""Remotes: folders or S3 prefixes through which stores share datasets.

Read `push.py` first, then `fetch.py` and `pull.py`. `store.py` and `index.py` say what a remote
holds, and `odvs.storage.replication` copies the snapshots themselves.
"""
