"""The Iceberg catalog: SQLite or PostgreSQL, REST, or Glue."""
