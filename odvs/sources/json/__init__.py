"""Reading JSON and JSON Lines.

Start with records.py, which splits a file into records. wrappers.py finds the records inside a
single object, and columns.py turns records into columns.
"""
