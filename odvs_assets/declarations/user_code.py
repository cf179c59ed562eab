"""Importing the transform and the pandera schema that a declaration names.

This is the only place where a name becomes code, and only a declaration's own fields reach it.
"""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import odvs
from odvs.orchestration import PanderaSchema, PythonTransform, UserCode
from odvs_assets.declarations.errors import FieldError, in_one_line

_DOTTED = r"(?!\d)\w+(\.(?!\d)\w+)*"


def check_reference(given: Any) -> Any:
    """Refuse a text that is not of the form `package.module:name`. Nothing is imported."""
    if isinstance(given, str | list | dict) and not re.fullmatch(
        f"{_DOTTED}:{_DOTTED}", str(given)
    ):
        raise ValueError("write it as package.module:name")
    return given


def load_user_code(python_transform: Any, pandera_schema: Any) -> UserCode:
    """Import a declaration's transform and schema, or raise FieldError for the one at fault."""
    transform = schema = None
    if python_transform is not None:
        with _blamed_on("python_transform"):
            transform = PythonTransform(_imported(python_transform)[0])
    if pandera_schema is not None:
        with _blamed_on("pandera_schema"):
            schema = PanderaSchema(*_imported(pandera_schema))
    return UserCode(transform, schema)


def _imported(given: Any) -> tuple[Any, ModuleType | None]:
    """Import what a text names, and return it with its module. An object stays as it is."""
    if not isinstance(given, str):
        return given, None
    # Dagster looks in its working folder only while it imports the code location's own module.
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    path, _, name = given.partition(":")
    try:
        module = importlib.import_module(path)
        return attrgetter(name)(module), module
    except (Exception, SystemExit) as error:
        cause = f"{given} cannot be imported: {type(error).__name__}: {error}"
        raise odvs.InputError(cause) from error


@contextmanager
def _blamed_on(field: str) -> Iterator[None]:
    """Turn an error in the block into a mistake of this field."""
    try:
        yield
    except odvs.InputError as error:
        raise FieldError(field, in_one_line(error)) from error
