"""Datasets as Iceberg tables.

No other package imports pyiceberg.

Read metadata/table.py first, which has a loaded table and its snapshots. catalog/ finds tables by
name, files/ reaches the warehouse, read/ gives a snapshot's rows, and write/ commits new ones.
maintenance/ frees space and repairs tables, and replication/ copies commits between stores.
"""

from pyiceberg.utils.config import Config

from odvs.errors import InputError

# pyiceberg reads its configuration when it is imported, and its errors quote lines that may hold
# secrets. Reading it here first gives an error that quotes none.
try:
    Config()
except Exception as error:
    _mark = getattr(error, "problem_mark", None)
    raise InputError(
        "pyiceberg cannot read its configuration"
        + (f": line {_mark.line + 1} of .pyiceberg.yaml is not valid." if _mark else "."),
        "Correct .pyiceberg.yaml, in PYICEBERG_HOME, your home or this folder, and any PYICEBERG_ "
        "variable. The file must be a mapping in block style, with no { } or [ ].",
    ) from None
