"""Finding the table in a CSV file or a sheet, between its titles and its footers.

Start with find.py. Throughout, a note is a line that is no data, and a figure is a number, a date
or a time.
"""
