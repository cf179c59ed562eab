"""Finding a source's files and fetching them: from a disk, S3, the web, the Hub or PostgreSQL.

Start with find.py, which hands a URI to the module for its kind of location.
"""
