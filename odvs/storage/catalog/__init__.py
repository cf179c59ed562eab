"""The Iceberg catalog, which points to each table's current metadata.

Read table_catalog.py first, which finds a table by name. service.py says what each kind of Iceberg
catalog must provide, and sql.py, rest.py and glue.py provide it.
"""
