"""Calling the user's code: the rows that it gets, the errors that it raises, and its source."""

import hashlib
import inspect
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from odvs.columnar.rows import Rows
from odvs.errors import InputError
from odvs.storage.metadata.schemas import Column
from odvs.versions.read import as_table


class UserCodeError(InputError):
    """The user's transform or schema raised an exception. The message has its traceback."""


@contextmanager
def running(title: str) -> Iterator[None]:
    """Turn whatever the user's code raises into UserCodeError, so that it is never retried."""
    try:
        yield
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        # The first two frames are this one and the one that entered the block.
        del report.stack[:2]
        raise UserCodeError(
            f"{title} failed.\n{''.join(report.format()).rstrip()}",
            "Nothing was committed. Correct the code or the data.",
        ) from error


def delivered_table(rows: Rows) -> pa.Table:
    """Load delivered rows into an Arrow table, in the logical types that they came with."""
    return as_table(rows, [Column.of_field(field, field.name) for field in rows.schema])


def defined_by(code: Any) -> Any:
    """Find the function or class whose source says what a callable does."""
    if isinstance(code, partial):
        return defined_by(code.func)
    code = inspect.unwrap(code)
    return code if inspect.isroutine(code) or inspect.isclass(code) else type(code)


def source_of(code: Any) -> str:
    """Return the source of a function, class or module, with the arguments of a partial.

    A function that was typed at a prompt has none, so its bytecode stands in.
    """
    if isinstance(code, partial):
        return source_of(code.func) + lasting_repr((code.args, code.keywords))
    with suppress(OSError, TypeError):
        return inspect.getsource(code if inspect.ismodule(code) else defined_by(code))
    compiled = getattr(code, "__code__", None)
    return lasting_repr(compiled and (compiled.co_code, compiled.co_consts, compiled.co_names))


def lasting_repr(value: object) -> str:
    """Spell a value without memory addresses, which differ from one process to the next."""
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def sha256_of(*texts: str) -> str:
    """Compute the SHA-256 of some texts, one after another."""
    return hashlib.sha256("".join(texts).encode()).hexdigest()
