"""Tables and views in PostgreSQL as sources."""
