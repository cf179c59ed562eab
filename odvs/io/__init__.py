"""Plumbing that all features share: local files, retries, S3, databases, YAML and cron.

Each file stands alone, so read the one named for what you need. `aws.py` and `vended_keys.py` serve
`s3.py`, and `postgres.py` serves `databases.py`.
"""
