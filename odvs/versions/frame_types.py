"""Handing Arrow rows to a user's function as the type of frame that it annotates."""

import inspect
import sys
from typing import Annotated, Any, get_args, get_origin

import pyarrow as pa

from odvs.errors import InputError
from odvs.versions.read import to_pandas


def as_frame(table: pa.Table, annotation: Any) -> Any:
    """Convert an Arrow table to the type of frame that an annotation names.

    That is a pandas or Polars DataFrame, a Polars LazyFrame or an Arrow table. pandera's
    `DataFrame[Model]` counts as its library's frame. None and `Any` mean pandas.
    """
    kind = frame_type(annotation)
    if kind is pa.Table:
        return table
    if kind.__module__.startswith("pandas"):
        return to_pandas(table)
    frame = sys.modules["polars"].from_arrow(table)
    return frame if isinstance(frame, kind) else frame.lazy()


def frame_type(annotation: Any) -> type:
    """Return the class of frame that an annotation names, or raise InputError if it names none."""
    import pandas

    if get_origin(annotation) is Annotated:
        return frame_type(get_args(annotation)[0])
    if annotation in (None, Any, inspect.Parameter.empty):
        return pandas.DataFrame
    known: list[type] = [pandas.DataFrame, pa.Table]
    # Polars is optional, and an annotation that names it has imported it.
    if polars := sys.modules.get("polars"):
        known += [polars.DataFrame, polars.LazyFrame]
    given = get_origin(annotation) or annotation
    for kind in known:
        if isinstance(given, type) and issubclass(given, kind):
            return kind
    raise InputError(
        f"Rows cannot be given as {inspect.formatannotation(annotation)}.",
        "Annotate pandas.DataFrame, polars.DataFrame, polars.LazyFrame or pyarrow.Table.",
    )
