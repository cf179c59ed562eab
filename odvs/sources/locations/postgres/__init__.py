"""Tables and views in PostgreSQL as sources. Start with fetch.py."""

from odvs import extras

extras.POSTGRES.require()
