"""Patches: writing a diff to a file, and applying that file to a dataset.

docs/reference/patches.md has the format. Start with `header`, and then `write`, `read` and `apply`.
"""
