"""Finding the table in a CSV file or a sheet, between its titles and its footers."""
