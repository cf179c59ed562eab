"""Arrow metadata, taken apart by column on the way in and put together again on the way out.

Hugging Face's features and GeoParquet's `geo` describe columns from the table's metadata. ODVS
keeps each column's share with the column, so that it follows renames, merges and selections.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from odvs.columnar.logical import LogicalType

FEATURE, GEOMETRY = b"odvs.huggingface", b"odvs.geo"
# The key in a pandas frame's `attrs` that says where it was read. `to_parquet` writes it too.
ORIGIN_ATTRIBUTE = "odvs"
_PANDAS_ATTRS = b"PANDAS_ATTRS"
# Writers use these keys to describe one file, so they would be wrong in any other.
_BOOKKEEPING = (
    *(b"pandas", b"huggingface", b"geo", b"content_defined_chunking"),
    *(b"avro.schema", b"iceberg.schema"),
)
_BOOKKEEPING_PREFIXES = (
    *(b"ARROW:", b"odvs.", b"org.apache.spark.", b"com.databricks."),
    *(b"parquet.", b"writer."),
)
# What `geo` says of the rows at hand, and not of the column.
_EXTENT = ("geometry_types", "bbox")


def table_metadata(schema: pa.Schema) -> dict[str, str]:
    """Extract the metadata that is about the table as a whole, with one character for each byte."""
    given = _without_origin(schema.metadata or {})
    shared_out = {b"huggingface": features_of(schema), b"geo": _geometries(schema)}
    return {
        key.decode("latin-1"): value.decode("latin-1")
        for key, value in given.items()
        if not key.startswith(_BOOKKEEPING_PREFIXES)
        if key not in _BOOKKEEPING or shared_out.get(key) == {}
    }


def _without_origin(given: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """Leave only the user's own among the `attrs` that pandas wrote to a file."""
    kept = dict(given)
    with suppress(KeyError, ValueError, AttributeError, TypeError):
        attrs = json.loads(kept[_PANDAS_ATTRS])
        if attrs.pop(ORIGIN_ATTRIBUTE) == "":
            kept[_PANDAS_ATTRS] = json.dumps(attrs).encode()
            if not attrs:
                del kept[_PANDAS_ATTRS]
    return kept


def with_column_metadata(logicals: list[LogicalType], schema: pa.Schema) -> list[LogicalType]:
    """Give the logical type of each of the schema's columns its share of the table's metadata."""
    features, geometries = features_of(schema), _geometries(schema)
    found = []
    for name, logical in zip(schema.names, logicals, strict=True):
        own = logical.metadata
        if name in features:
            own[FEATURE] = json.dumps(features[name]).encode()
        if name in geometries:
            lasting, extent = geometries[name]
            own[GEOMETRY] = json.dumps(lasting, sort_keys=True).encode()
            logical = replace(logical, extent=json.dumps(extent))
        found.append(logical.with_metadata(own))
    return found


def joined_schema(logicals: Mapping[str, LogicalType], table: Mapping[str, str]) -> pa.Schema:
    """Build the Arrow schema for readers, from the columns' logical types and the table's metadata.

    It reverses `table_metadata` and `with_column_metadata`.
    """
    metadata = {key.encode("latin-1"): value.encode("latin-1") for key, value in table.items()}
    if features := {n: found for n, each in logicals.items() if (found := feature_of(each))}:
        metadata[b"huggingface"] = json.dumps({"info": {"features": features}}).encode()
    if any(GEOMETRY in logical.metadata for logical in logicals.values()):
        metadata[b"geo"] = json.dumps(_geo(logicals)).encode()
    fields = [
        logical.without(FEATURE, GEOMETRY).arrow.with_name(name)
        for name, logical in logicals.items()
    ]
    return pa.schema(fields, metadata or None)


def feature_of(logical: LogicalType) -> Any:
    """Return the column's Hugging Face feature as parsed JSON, or None."""
    return json.loads(logical.metadata.get(FEATURE, b"null"))


def class_names(logical: LogicalType) -> list[list[str]]:
    """List the class names of each Hugging Face `ClassLabel` within the column."""

    def within(node: Any) -> Iterator[list[str]]:
        if isinstance(node, dict) and node.get("_type") == "ClassLabel":
            yield list(node.get("names") or [])
        elif isinstance(node, dict | list):
            for inner in node.values() if isinstance(node, dict) else node:
                yield from within(inner)

    return list(within(feature_of(logical)))


def geometry_of(logical: LogicalType) -> dict[str, Any] | None:
    """Return a GeoParquet column's CRS, encoding, edges and epoch, or None for any other column."""
    if GEOMETRY not in logical.metadata:
        return None
    column = json.loads(logical.metadata[GEOMETRY])["column"]
    crs = column.get("crs", "OGC:CRS84")
    with suppress(LookupError, TypeError):
        crs = f"{crs['id']['authority']}:{crs['id']['code']}"
    return {"crs": crs} | {key: column.get(key) for key in ("encoding", "edges", "epoch")}


def features_of(schema: pa.Schema) -> dict[str, Any]:
    """Read the Hugging Face feature that the table's metadata declares for each column."""
    with suppress(ValueError, LookupError, TypeError):
        return dict(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    return {}


def _geometries(schema: pa.Schema) -> dict[str, tuple[dict[str, Any], dict[str, Any]]]:
    """Split each geometry column's metadata into what lasts and what describes these rows alone."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        file = json.loads((schema.metadata or {})[b"geo"])
        columns, primary, version = map(file.pop, ("columns", "primary_column", "version"))
        return {
            name: (
                {
                    "version": version,
                    "primary": name == primary,
                    "column": {key: own[key] for key in own if key not in _EXTENT},
                },
                {"file": file, "column": {key: own[key] for key in _EXTENT if key in own}},
            )
            for name, own in columns.items()
        }
    return {}


def _geo(logicals: Mapping[str, LogicalType]) -> dict[str, Any]:
    """Assemble GeoParquet's `geo` metadata from the columns' logical types."""
    file: dict[str, Any] = {}
    columns = {}
    for name, logical in logicals.items():
        if GEOMETRY not in logical.metadata:
            continue
        lasting = json.loads(logical.metadata[GEOMETRY])
        # To GeoParquet an empty list says that the kinds of geometry are not known.
        extent = json.loads(logical.extent or '{"file": {}, "column": {"geometry_types": []}}')
        columns[name] = own = lasting["column"] | extent["column"]
        with suppress(LookupError, TypeError):
            if own["covering"]["bbox"]["xmin"][0] not in logicals:
                del own["covering"]
        if lasting["primary"] or not file:
            file = {"version": lasting["version"], "primary_column": name} | extent["file"]
    return file | {"columns": columns}
