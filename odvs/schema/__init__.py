"""Schema evolution, column names and type names."""
