"""Comparing two versions, or a version and a file, by row and by cell."""
