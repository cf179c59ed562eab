"""The logical type that a delivery asks for a column. Its rows must then be found to fit."""

from dataclasses import replace

import pyarrow as pa

from odvs.columnar.logical import Logical, logical_of
from odvs.columnar.logical_changes import contradicts, joined, replacing
from odvs.columnar.types import JSON, canonical, widen
from odvs.storage.schemas import Column


def next_logical(old: Column | None, field: pa.Field, kind: pa.DataType, partial: bool) -> Logical:
    """`kind` is the column's canonical type from now on. With `partial`, stored rows stay."""
    stored, given = _stored(old, kind), logical_of(field)
    if given is not None and stored is not None and pa.types.is_null(given.type):
        given = None
    if given is not None and not given.describes(kind):
        # The dataset's type is the wider one, so only the metadata is the delivery's to give.
        given = replace(stored or Logical.plain(kind), via=given.via).with_metadata(
            given.without_type_notes().metadata if kind != JSON else {}
        )
    if given is None:
        found = stored or Logical.plain(kind)
        return found if partial else replace(found, unchecked=False)
    if not partial:
        return replace(given if stored is None else replacing(stored, given), unchecked=False)
    if stored is None:
        return replace(given.nullable(), extent=None, unchecked=old is not None and old.has_type)
    if contradicts(stored, given):
        return replace(given.nullable(), extent=None, unchecked=True)
    return joined(stored, given)


def redefines(old: Column | None, field: pa.Field) -> bool:
    """Whether the delivery gives the stored values of the column another meaning."""
    given = logical_of(field)
    return bool(old and old.has_type and given and contradicts(old.read_as, given))


def _stored(old: Column | None, kind: pa.DataType) -> Logical | None:
    """What is left of the stored logical type under the new canonical one."""
    if old is None:
        return None
    # Nanoseconds are stored as microseconds until a value needs them.
    if kind == old.type or (old.has_type and kind == canonical(old.read_as.type)):
        return replace(old.read_as, extent=None)
    widened = old.has_type and widen(old.type, kind) == kind != JSON
    return old.read_as.loosened(kind) if widened else None
