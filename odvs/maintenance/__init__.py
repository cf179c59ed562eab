"""The maintenance commands `verify`, `compact`, `gc` and `repair`, each in a file of its name.

Read `results.py` first, for what they report. `holds.py` keeps pinned snapshots from gc, and
`odvs.storage.maintenance` does the work on the tables' files.
"""
