"""Tables and views in PostgreSQL as sources. Start with fetch.py."""
