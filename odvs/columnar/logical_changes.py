"""What becomes of a column's logical type when other rows join its rows or replace them."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from odvs.columnar.exact import comparable
from odvs.columnar.logical import MAX_CATEGORIES, FieldPath, LogicalType, all_categories
from odvs.columnar.metadata import FEATURE, GEOMETRY, class_names, feature_of, geometry_of
from odvs.columnar.nested import child_fields
from odvs.columnar.types import canonical, in_microseconds, nulls_as_strings, type_name

_SHOWN_NAMES = 6


def contradicts(old: LogicalType, new: LogicalType) -> bool:
    """Tell whether a stored value would mean different things under two logical types.

    For example, class 0 may be "cat" under one and "dog" under the other.
    """
    for mine, theirs in zip(class_names(old), class_names(new), strict=False):
        if mine[: len(theirs)] != theirs[: len(mine)]:
            return True
    geometries = geometry_of(old), geometry_of(new)
    if None not in geometries and geometries[0] != geometries[1]:
        return True
    if all(isinstance(each.type, pa.BaseExtensionType) for each in (old, new)):
        if _extension(old.type) != _extension(new.type):
            return True
    elif _is_ordered(old) and _is_ordered(new) and _are_reordered(old, new):
        return True
    ours, others = _unknown_metadata(old), _unknown_metadata(new)
    return any(ours[key] != others[key] for key in ours.keys() & others.keys())


def meaning(logical: LogicalType) -> dict[str, Any]:
    """Describe what a column's stored values stand for: classes, geometry or a tensor."""
    shape = getattr(logical.type, "shape", None)
    parts = {"classes": class_names(logical), "geometry": geometry_of(logical), "shape": shape}
    return {name: part for name, part in parts.items() if part}


def merge_logical(old: LogicalType, new: LogicalType) -> LogicalType:
    """Work out a column's logical type after rows are added to it.

    That is the old type, with the categories and metadata that the new one adds.
    """
    categories = dict(old.categories)
    for path in old.categories.keys() & new.categories.keys():
        mine, theirs = old.categories[path], new.categories[path]
        if mine.type == theirs.type:
            both = all_categories(mine, theirs)
            # Where an ordered type's new categories belong, only a list of them all can say.
            if (both is theirs or not _is_ordered(old)) and len(both) <= MAX_CATEGORIES:
                categories[path] = both
    metadata = new.without_type_notes().metadata | old.metadata
    if sum(map(len, class_names(new))) > sum(map(len, class_names(old))):
        metadata[FEATURE] = new.metadata[FEATURE]
    grown = replace(old, categories=categories, extent=None)
    if grown != old:
        metadata = metadata | new.metadata if old.type == new.type else metadata
    return grown.with_metadata(metadata)


def replace_logical(old: LogicalType, new: LogicalType) -> LogicalType:
    """Work out a column's logical type after its rows are replaced.

    That is the new type, plus whatever of the old one a frame or a Parquet file could not express.
    """
    if new.via == "parquet":
        read = new.type if new.type == old.type else through_parquet(old.type)
        if new.type != (canonical(old.type) if read is None else read):
            return new
        kept = replace(new, arrow=new.arrow.with_type(old.type))
    elif new.via == "frame":
        if not _frame_shows(old.type, new.type):
            return new.with_metadata(old.without_type_notes().metadata | new.metadata)
        kept = replace(new, arrow=old.arrow).with_metadata(old.metadata | new.metadata)
    else:
        return new
    listed: dict[FieldPath, pa.Array] = {
        path: own for path, own in new.categories.items() if len(own)
    }
    return replace(kept, categories={**old.categories, **listed})


def describe(logical: LogicalType, other: LogicalType) -> str:
    """Name a logical type in a way that shows how it differs from the other."""
    mine, theirs = _facts(logical), _facts(other)
    differing = [fact for fact in mine[1:] if fact not in theirs]
    return ", ".join([mine[0], *map(_shortened, differing)])


def through_parquet(kind: pa.DataType) -> pa.DataType | None:
    """Find the type that comes back from a Parquet file, or None if Parquet refuses this one.

    It may differ: Parquet has no unit of seconds, for example.
    """
    sink = pa.BufferOutputStream()
    with suppress(pa.ArrowException):
        pq.write_table(pa.table({"c": pa.nulls(0, kind)}), sink)
        return pq.read_schema(pa.BufferReader(sink.getvalue())).types[0]
    return None


def _facts(logical: LogicalType) -> list[str]:
    """List in words what a logical type says: its type, then categories, classes and more."""
    kind, plain = logical.type, canonical(logical.type)
    facts = [type_name(plain) if kind == nulls_as_strings(plain) else str(kind)]
    facts += [] if logical.arrow.nullable else ["not null"]
    facts += [f"categories {values.to_pylist()}" for values in logical.categories.values()]
    facts += [f"classes {names}" for names in class_names(logical)]
    if geometry := geometry_of(logical):
        facts += [f"{key} {value}" for key, value in geometry.items() if value]
    if FEATURE in logical.metadata and not class_names(logical):
        feature = feature_of(logical)
        facts.append(f"feature {feature.get('_type', feature) if feature else feature}")
    remarks = _unknown_metadata(logical).items()
    return facts + [b"=".join(pair).decode(errors="replace") for pair in remarks]


def _shortened(fact: str) -> str:
    """Cut a long fact, such as a list of categories, to a length that suits a message."""
    parts = fact.split(", ")
    if len(parts) > _SHOWN_NAMES:
        return f"{', '.join(parts[:_SHOWN_NAMES])} and {len(parts) - _SHOWN_NAMES:,} more]"
    return fact if len(fact) < 200 else f"{fact[:200]}…"


def _unknown_metadata(logical: LogicalType) -> dict[bytes, bytes]:
    """Return the metadata whose meaning ODVS does not know, such as a unit."""
    own = logical.without(FEATURE, GEOMETRY).metadata
    return {key: value for key, value in own.items() if not key.startswith(b"_PL_")}


def _is_ordered(logical: LogicalType) -> bool:
    """Tell whether the type is a dictionary whose categories have an order."""
    return bool(types.is_dictionary(logical.type) and logical.type.ordered)


def _are_reordered(old: LogicalType, new: LogicalType) -> bool:
    """Tell whether the categories that both types have stand in different orders."""
    if () not in old.categories or () not in new.categories:
        return False
    mine, theirs = comparable(old.categories[()]), comparable(new.categories[()])
    return mine.type == theirs.type and not mine.filter(pc.is_in(mine, theirs)).equals(
        theirs.filter(pc.is_in(theirs, mine))
    )


def _extension(kind: pa.BaseExtensionType) -> object:
    """Reduce an extension type to what must agree between two commits.

    Two tensors of one shape agree, whatever the width of their numbers.
    """
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.shape, kind.dim_names, kind.permutation or list(range(len(kind.shape)))
    return kind.extension_name if isinstance(kind, pa.JsonType) else kind


def _frame_shows(old: pa.DataType, new: pa.DataType, nested: bool = False) -> bool:
    """Tell whether values of the old type may come back from pandas or Polars in the new one."""
    if types.is_null(new):
        return True
    if isinstance(old, pa.BaseExtensionType) and not isinstance(new, pa.BaseExtensionType):
        return _frame_shows(old.storage_type, new, nested)
    if types.is_run_end_encoded(old):
        return _frame_shows(old.value_type, new, nested)
    if types.is_dictionary(old) and types.is_dictionary(new):
        return bool(old.ordered == new.ordered) and _frame_shows(old.value_type, new.value_type)
    if types.is_dictionary(old) or types.is_dictionary(new):
        return nested and types.is_dictionary(old) and _frame_shows(old.value_type, new, nested)
    if olds := child_fields(old):
        news = child_fields(new)
        sizes = [getattr(kind, "list_size", None) for kind in (old, new)]
        pairs = zip(olds, news, strict=False)
        return (
            sizes[1] in (None, sizes[0])
            and len(olds) == len(news)
            and all(_frame_shows(a.type, b.type, nested=True) for a, b in pairs)
        )
    if types.is_timestamp(old) and types.is_timestamp(new):
        return bool(old.tz == new.tz)
    if types.is_decimal(old) and types.is_decimal(new):
        return True
    if types.is_integer(old) or types.is_floating(old) or isinstance(new, pa.BaseExtensionType):
        return bool(old == new)
    return bool(in_microseconds(canonical(old)) == in_microseconds(canonical(new)))
