"""Blame: which commit last changed each row, and what became of one key.

Start with `api`. `walk` traces rows and cells back through the commits, `key_history` lists the
changes to one key, and `files` reads the data files for both.
"""
