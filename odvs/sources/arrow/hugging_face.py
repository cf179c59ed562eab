"""Reading a `datasets.Dataset` as its user sees it, with its features."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import pyarrow as pa

from odvs.columnar.nested import children, rebuild
from odvs.errors import InputError
from odvs.sources.arrow.records import from_values

# A row may hold an image or a recording, so few are read at a time.
_BATCH_ROWS = 256


def from_dataset(dataset: Any, known: Mapping[str, pa.DataType]) -> pa.RecordBatchReader:
    """Stream a dataset's rows in the order, and with the columns, that indexing it gives.

    Its own Arrow table would still have the rows from before a `select`, `filter` or `shuffle`.
    `known` has the column types of the dataset that is committed to.
    """
    shown = dataset.format
    if shown["type"] == "custom" and len(dataset):
        return _transformed(dataset, known).to_reader()
    names = [
        n for n in dataset.column_names if shown["output_all_columns"] or n in shown["columns"]
    ]
    return _stored(dataset, names)


def _schema_of(dataset: Any, names: list[str]) -> pa.Schema:
    """Make the Arrow schema of these columns, with their features as its metadata."""
    features = dataset.features
    return type(features)({name: features[name] for name in names}).arrow_schema


def _stored(dataset: Any, names: list[str]) -> pa.RecordBatchReader:
    """Stream these columns as the dataset stores them, whatever its format."""
    from datasets.table import embed_table_storage  # type: ignore[import-untyped]

    schema = _schema_of(dataset, names)

    def batches() -> Iterator[pa.RecordBatch]:
        for table in dataset.with_format("arrow").iter(_BATCH_ROWS):
            given = table.select(names).cast(schema).combine_chunks()
            embedded = embed_table_storage(given).combine_chunks()
            for pair in zip(given.to_batches(), embedded.to_batches(), strict=True):
                columns = map(_with_content, *(batch.columns for batch in pair))
                yield pa.record_batch(list(columns), schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _with_content(given: pa.Array, embedded: pa.Array) -> pa.Array:
    """Give each image or recording the bytes of its file, and keep its path, which embedding cuts.

    With the path alone, a version would change when the file does.
    """
    kind = given.type
    if not pa.types.is_nested(kind) or given.equals(embedded):
        return given
    if pa.types.is_struct(kind) and kind.names == ["bytes", "path"]:
        return rebuild(given, [embedded.field("bytes"), given.field("path")], kind)
    return rebuild(given, list(map(_with_content, children(given), children(embedded))), kind)


def _transformed(dataset: Any, known: Mapping[str, pa.DataType]) -> pa.Table:
    """Run a dataset's transform over its rows. A column that it leaves alone keeps its feature.

    Any other column's type follows from all its values, so the result is held in memory.
    """
    parts: dict[str, list[Any]] = {}
    untouched = set(dataset.column_names)
    pairs = zip(dataset.iter(_BATCH_ROWS), dataset.with_format().iter(_BATCH_ROWS), strict=True)
    for made, plain in pairs:
        count = len(next(iter(plain.values())))
        is_batch = isinstance(made, Mapping) and (not parts or made.keys() == parts.keys())
        if not is_batch or any(len(values) != count for values in made.values()):
            raise InputError(
                "The dataset's transform does not give the same columns, with one value for each "
                "row, for every batch.",
                "Apply it with map(..., batched=True), and commit the result.",
            )
        for name, values in made.items():
            parts.setdefault(name, []).append(values)
        untouched = {name for name in untouched if _is_same(made.get(name), plain[name])}
    kept = [name for name in parts if name in untouched]
    stored = _stored(dataset, kept).read_all() if kept else None
    columns = {
        name: stored[name]
        if stored is not None and name in kept
        else from_values(name, list(chain.from_iterable(batches)), known.get(name))
        for name, batches in parts.items()
    }
    return pa.table(columns, metadata=_schema_of(dataset, kept).metadata if kept else None)


def _is_same(made: Any, plain: Any) -> bool:
    """Tell whether a transform gave a value back as it got it. 1 is not True, and NaN is NaN."""
    if type(made) is not type(plain):
        return False
    if isinstance(plain, dict):
        return made.keys() == plain.keys() and all(_is_same(made[k], plain[k]) for k in plain)
    if isinstance(plain, list):
        return len(made) == len(plain) and all(map(_is_same, made, plain))
    return (made == plain) is True or (isinstance(plain, float) and repr(made) == repr(plain))
