"""Converting a version's types for the `datasets` library, and writing a card's front matter."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from odvs.columnar.casting import conform
from odvs.columnar.indices import to_mask
from odvs.columnar.logical import LogicalType
from odvs.columnar.metadata import features_of
from odvs.columnar.nested import (
    child_fields,
    children,
    rebuild,
    with_child_fields,
    with_fields_replaced,
)
from odvs.columnar.text import to_text
from odvs.columnar.types import JSON, UUID, canonical, nulls_as_strings

_DTYPE_NAMES = {
    **{"halffloat": "float16", "float": "float32", "double": "float64"},
    **{"date32[day]": "date32", "date64[ms]": "date64"},
}
# The features that say no more than the Arrow type does.
_STRUCTURAL = ("Value", "Json", "List", "LargeList", "Sequence")
_LISTS = {"List": "list", "LargeList": "large_list"}
SHARDS = "data/train-*.parquet"
# These are the Hub's licence identifiers that suit data. Any other licence is `other`, under its
# own name.
_LICENCES = re.compile(
    r"cc|cc0-1\.0|cc-by-(2\.[05]|[34]\.0)|cc-by-(sa|nc-nd)-[34]\.0|cc-by-nc(-sa)?-[234]\.0"
    r"|cc-by-nd-4\.0|cdla-(sharing-1|permissive-[12])\.0|c-uda|odc-by|odbl|pddl|etalab-2\.0"
    r"|(apache|artistic|ecl|mpl)-2\.0|(afl|agpl|osl)-3\.0|epl-[12]\.0|eupl-1\.1|bsl-1\.0"
    r"|bsd(-[23]-clause|-3-clause-clear)?|gpl(-[23]\.0)?|lgpl(-2\.1|-3\.0|-lr)?|gfdl"
    r"|mit|isc|zlib|unlicense|postgresql|ms-pl|ncsa|wtfpl|openrail|unknown|other"
)
_SPDX_SPELLINGS = {"odbl-1.0": "odbl", "odc-by-1.0": "odc-by", "pddl-1.0": "pddl", "cc0": "cc0-1.0"}
_SIZE_LABELS = ["1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T"]


def hub_schema(schema: pa.Schema) -> pa.Schema:
    """Convert a version's schema to that of its Parquet files on the Hub.

    The schema's metadata gets a `datasets` feature for every column.
    """
    metadata, fields = dict(schema.metadata or {}), list(map(_hub_field, schema))
    declared = features_of(schema)
    features = {f.name: _feature(_hub_type(f.type), declared.get(f.name)) for f in fields}
    metadata[b"huggingface"] = json.dumps({"info": {"features": features}}).encode()
    return pa.schema(fields, metadata)


def as_hub_array(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """Convert a column's values to `kind`, the type that `hub_schema` chose for it."""
    if array.type == kind:
        return array
    return LogicalType(pa.field("", kind)).restore(_reshaped(array))


def card_features(schema: pa.Schema) -> list[dict[str, Any]]:
    """List the `features` of a card's `dataset_info`, given the result of `hub_schema`."""
    return list(_for_card(features_of(schema))["struct"])


def _hub_field(field: pa.Field) -> pa.Field:
    """Give a field a type that `datasets` can load.

    A column of categories, or of one of the library's own arrays, stays as it is.
    """
    kind = field.type
    categories = types.is_dictionary(kind) and _hub_type(kind) == kind.value_type
    stays = categories or getattr(kind, "extension_name", "").startswith("datasets.")
    return pa.field(field.name, kind if stays else _hub_type(kind), metadata=field.metadata)


def _hub_type(kind: pa.DataType) -> pa.DataType:
    """Return the nearest Arrow type that `datasets` can load.

    The library has no maps, UUIDs or tensors, and most of its releases no views.
    """
    if isinstance(kind, pa.FixedShapeTensorType):
        nested = _hub_type(kind.value_type)
        for size in reversed(_tensor_positions(kind).shape):
            nested = pa.list_(pa.field("element", nested), size)
        return nested
    if isinstance(kind, pa.JsonType | pa.UuidType | pa.Bool8Type):
        return pa.string() if kind == UUID else canonical(kind)
    if isinstance(kind, pa.BaseExtensionType):
        return _hub_type(kind.storage_type)
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return _hub_type(kind.value_type)
    inner = [pa.field(field.name, _hub_type(field.type)) for field in child_fields(kind)]
    if types.is_map(kind):
        return pa.list_(pa.field("element", pa.struct(inner)))
    if types.is_list_view(kind) or types.is_large_list_view(kind):
        return with_child_fields(kind, inner)
    if inner:
        return with_fields_replaced(kind, inner)
    if types.is_fixed_size_binary(kind):
        return pa.binary()
    plainer = types.is_decimal(kind) or kind in (pa.string_view(), pa.binary_view())
    return canonical(kind) if plainer else nulls_as_strings(kind)


def _reshaped(array: pa.Array) -> pa.Array:
    """Convert an array to canonical types, with maps and tensors as lists."""
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return _tensors_as_lists(_reshaped(array.storage), _tensor_positions(kind))
    if isinstance(kind, pa.BaseExtensionType) and child_fields(kind.storage_type):
        return _reshaped(array.storage)
    if not child_fields(kind):
        values = conform(array, nulls_as_strings(canonical(kind)))
        return to_text(values) if values.type == UUID else values
    inside = list(map(_reshaped, children(array)))
    fields = [pa.field(f.name, v.type) for f, v in zip(child_fields(kind), inside, strict=True)]
    if types.is_map(kind):
        entries = pa.StructArray.from_arrays(inside, fields=fields)
        return rebuild(array, [entries], pa.list_(entries.type))
    return rebuild(array, inside, with_child_fields(kind, fields))


def _tensor_positions(kind: pa.FixedShapeTensorType) -> np.ndarray:
    """Return where each of a tensor's numbers is stored, in the shape that its user sees."""
    return np.arange(kind.storage_type.list_size).reshape(kind.shape).transpose(kind.permutation)


def _tensors_as_lists(tensors: pa.Array, places: np.ndarray) -> pa.Array:
    """Turn flat tensors into lists of lists, given the position of each of their numbers."""
    starts = np.arange(len(tensors) - tensors.null_count) * places.size
    values = children(tensors)[0].take(np.add.outer(starts, places.ravel()).ravel())
    for size in reversed(places.shape):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    present = to_mask(tensors.is_valid())
    return values.take(pa.array(np.cumsum(present) - 1, mask=~present))


def _feature(kind: pa.DataType, declared: Any) -> dict[str, Any]:
    """Make the `datasets` feature for a type that `_hub_type` returned.

    The parts of the `declared` feature that still describe it are kept.
    """
    declared = {"feature": declared[0]} if isinstance(declared, list) and declared else declared
    declared = declared if isinstance(declared, dict) else {}
    name = declared.get("_type")
    if kind == JSON:
        return {"_type": "Json"}
    describes = types.is_integer(kind) if name == "ClassLabel" else types.is_nested(kind)
    if isinstance(name, str) and name not in _STRUCTURAL and describes:
        return {key: value for key, value in declared.items() if value is not None}
    if types.is_struct(kind):
        if name == "Sequence" and isinstance(members := declared.get("feature"), dict):
            # A sequence of structs is stored as a struct of lists.
            declared = {key: [member] for key, member in members.items()}
        return {field.name: _feature(field.type, declared.get(field.name)) for field in kind}
    if child_fields(kind):
        item = _feature(kind.value_type, declared.get("feature"))
        length = {"length": kind.list_size} if types.is_fixed_size_list(kind) else {}
        layout = "LargeList" if types.is_large_list(kind) else "List"
        return {"feature": item, **length, "_type": layout}
    return {"dtype": _DTYPE_NAMES.get(str(kind), str(kind)), "_type": "Value"}


def _for_card(feature: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a feature in the shorter form that a card's front matter has."""
    if not isinstance(name := feature.get("_type"), str):
        return {"struct": [{"name": key, **_for_card(inner)} for key, inner in feature.items()]}
    options = {key: value for key, value in feature.items() if key != "_type"}
    if name == "Value":
        return options
    if name in _LISTS:
        item = _for_card(options.pop("feature"))
        return {_LISTS[name]: item.get("dtype") or item.get("struct") or item, **options}
    if name == "ClassLabel":
        # The Hub wants each name under its number, as text.
        options["names"] = {str(at): text for at, text in enumerate(options.get("names") or [])}
    word = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name).lower()
    return {"dtype": {word: options} if options else word}


def descriptive_metadata(name: str, licence: str | None, tags: Sequence[str]) -> dict[str, Any]:
    """Make the part of a card's front matter that has the dataset's name, licence and tags."""
    labels = [" ".join(tag.split()) for tag in (*tags, "tabular", "odvs")]
    pretty = " ".join(name.split())
    return {
        "pretty_name": pretty,
        **_licence_metadata(licence),
        "tags": list(dict.fromkeys(labels)),
    }


def data_metadata(schema: pa.Schema, rows: int, size_bytes: int) -> dict[str, Any]:
    """Make the part of a card's front matter that has the size, files and features of the data."""
    files = [{"split": "train", "path": SHARDS}]
    return {
        "size_categories": [size_category(rows)],
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {
            "features": card_features(schema),
            "splits": [{"name": "train", "num_bytes": size_bytes, "num_examples": rows}],
        },
    }


def size_category(rows: int) -> str:
    """Return the Hub's size category for a number of rows, such as `1K<n<10K`."""
    if (at := len(str(rows)) - 4) < 0:
        return "n<1K"
    return f"{_SIZE_LABELS[at]}<n<{_SIZE_LABELS[at + 1]}" if at + 1 < len(_SIZE_LABELS) else "n>1T"


def _licence_metadata(given: str | None) -> dict[str, str]:
    """Make a card's licence fields: the Hub's identifier, or else `other` and its own name."""
    name = re.sub(r"[^a-z0-9.]+", "-", (given or "unknown").lower()).strip("-.")
    plain = re.sub(r"-(only|or-later)$", "", _SPDX_SPELLINGS.get(name, name))
    if _LICENCES.fullmatch(plain):
        return {"license": plain}
    return {"license": "other", "license_name": name[:60].strip("-.") or "custom"}
