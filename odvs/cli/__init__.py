"""The `odvs` command: a thin Typer front end over the library's public names.

Read main.py first: it lists every command and the module that holds it. options.py has the flags
that commands share, and output.py the printing. A command's docstring is its `--help`.
"""
