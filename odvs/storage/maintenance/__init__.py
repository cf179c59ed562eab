"""Maintenance of Iceberg tables: gc, compaction, repair, renaming and purging.

Read `gc.py` first. It uses `retention.py` for what to keep, `expire.py` for its commits and
`inventory.py` for the files in use. The commands that call all this are in `odvs.maintenance` and
`odvs.tables`.
"""
