"""Compacting, collecting, checking, moving and dropping Iceberg tables."""
