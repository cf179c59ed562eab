"""SQL over datasets at any revision, on DuckDB or Spark."""
