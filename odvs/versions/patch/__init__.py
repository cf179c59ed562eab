"""A difference as a file, and its way back into a dataset. docs/patches.md has the format."""
