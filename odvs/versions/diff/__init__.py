"""Comparing two versions, or a version and a file, by row and by cell.

Start with `compare`. `operands` and `file_operands` read the two sides, and `result` holds what is
found. `markdown` has the parts of its report for a pull request.
"""
