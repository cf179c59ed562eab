"""Reading Excel and OpenDocument workbooks.

Start with read.py, which runs sheet_dump.py as a separate program.
"""
