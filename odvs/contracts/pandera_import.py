"""pandera, without the variables that importing it leaves in the environment.

PYARROW_IGNORE_TIMEZONE would make Arrow misread zoned datetimes in the user's whole process.
"""

import os
import sys

_UNSET = {"PYARROW_IGNORE_TIMEZONE", "SPARK_LOCAL_IP"} - os.environ.keys()
# pandera would import pyspark for this, which is slow and warns of pandas's version.
_BLOCKED = "pyspark.pandas" not in sys.modules
if _BLOCKED:
    sys.modules["pyspark.pandas"] = None  # type: ignore[assignment]

import pandera.pandas as pandera  # noqa: E402
from pandera.backends.pandas import builtin_checks  # noqa: E402, F401
from pandera.config import ValidationDepth, config_context  # noqa: E402
from pandera.errors import SchemaErrors  # noqa: E402

if _BLOCKED:
    del sys.modules["pyspark.pandas"]
for _name in _UNSET:
    os.environ.pop(_name, None)

__all__ = ["SchemaErrors", "ValidationDepth", "config_context", "pandera"]
