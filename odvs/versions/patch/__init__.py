"""A difference as a file, and its way back into a dataset.

docs/reference/patches.md has the format.
"""
