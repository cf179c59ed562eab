"""The strict CSV parser, which refuses a file that it could only read by guessing.

Start with read.py. It finds the separator (delimiters.py), rewrites unusual quoting (dialect.py),
locates the rows (layout.py) and parses them (blocks.py).
"""
