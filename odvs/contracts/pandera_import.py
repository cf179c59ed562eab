"""Importing pandera without the side effects that its import has on the process.

It sets PYARROW_IGNORE_TIMEZONE, which would make Arrow misread the user's zoned datetimes. It also
imports pyspark wherever that is installed, and has no setting against it. That would cost every
commit with a contract half a second, so pyspark's pandas API is absent for this import alone.
"""

import os
import sys

_UNSET = {"PYARROW_IGNORE_TIMEZONE", "SPARK_LOCAL_IP"} - os.environ.keys()
_HIDDEN = {"pyspark.pandas"} - sys.modules.keys()

sys.modules.update(dict.fromkeys(_HIDDEN))  # type: ignore[arg-type]
try:
    import pandera.pandas as pandera
    from pandera.backends.pandas import builtin_checks  # noqa: F401
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors, SchemaWarning
finally:
    for _name in _HIDDEN:
        del sys.modules[_name]
    for _name in _UNSET:
        os.environ.pop(_name, None)

__all__ = ["SchemaErrors", "SchemaWarning", "ValidationDepth", "config_context", "pandera"]
