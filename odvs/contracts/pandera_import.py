"""pandera, without the variables that importing it leaves in the environment.

PYARROW_IGNORE_TIMEZONE would make Arrow misread zoned datetimes in the user's whole process.
"""

import os

_UNSET = {"PYARROW_IGNORE_TIMEZONE", "SPARK_LOCAL_IP"} - os.environ.keys()

import pandera.pandas as pandera  # noqa: E402
from pandera.backends.pandas import builtin_checks  # noqa: E402, F401
from pandera.config import ValidationDepth, config_context  # noqa: E402
from pandera.errors import SchemaErrors  # noqa: E402

for _name in _UNSET:
    os.environ.pop(_name, None)

__all__ = ["SchemaErrors", "ValidationDepth", "config_context", "pandera"]
