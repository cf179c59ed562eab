"""Reading a `datasets.Dataset` as its user sees it, with its features."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from odvs.columnar.nested import children, rebuild
from odvs.errors import InputError
from odvs.sources.arrow.records import from_values

# A row may hold an image or a recording, so few are read at a time.
_BATCH_ROWS = 256
_IN_ZIP = re.compile(r"zip://(.+)::(.+)")
_MEDIA = """
    apng avif bmp gif heic ico j2k jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tga tif tiff webp
    aac aif aiff au caf flac m4a mp3 oga ogg opus sph wav wma avi m4v mkv mov mp4 mpeg mpg webm
    pdf dcm nii nii.gz glb ply stl cif mmcif pdb fa fasta fastq fna fq gb gbk
"""
_MEDIA_SUFFIXES = tuple(f".{suffix}" for suffix in _MEDIA.split())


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
    schema, features = _schema_of(dataset, names), [dataset.features[name] for name in names]

    def batches() -> Iterator[pa.RecordBatch]:
        for table in dataset.with_format("arrow").iter(_BATCH_ROWS):
            for batch in table.select(names).cast(schema).combine_chunks().to_batches():
                columns = map(_with_content, batch.columns, features)
                yield pa.record_batch(list(columns), schema=schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _with_content(given: pa.Array, feature: Any) -> pa.Array:
    """Give each image or recording that is only a path the bytes of its file.

    With the path alone, a version would change when the file does.
    """
    kind = given.type
    if hasattr(feature, "embed_storage"):
        stored, paths = (values.to_pylist() for values in children(given))
        pairs = zip(stored, paths, strict=True)
        content = [_media_file(path) if path and own is None else own for own, path in pairs]
        return rebuild(given, [pa.array(content, kind[0].type), children(given)[1]], kind)
    if not _has_media(feature):
        return given
    if isinstance(feature, Mapping):
        inner = [feature[field.name] for field in kind]
        return rebuild(given, list(map(_with_content, children(given), inner)), kind)
    if pa.types.is_fixed_size_list(kind):
        items = given.values.slice(given.offset * kind.list_size, len(given) * kind.list_size)
    else:
        [items] = children(given)
    return rebuild(given, [_with_content(items, feature.feature)], kind)


def _has_media(feature: Any) -> bool:
    """Tell whether a feature is, or holds, one whose values are files."""
    if isinstance(feature, Mapping):
        return any(map(_has_media, feature.values()))
    return hasattr(feature, "embed_storage") or (
        hasattr(feature, "feature") and _has_media(feature.feature)
    )


def _media_file(path: str) -> bytes | None:
    """Read a local media file, which may lie in a ZIP file. Return None for any other path.

    A stranger may have written the dataset's paths, and may name a URL or a file of secrets.
    """
    member, local = found.groups() if (found := _IN_ZIP.fullmatch(path)) else (None, path)
    if "://" in local or not (member or local).lower().endswith(_MEDIA_SUFFIXES):
        return None
    if member is None:
        return Path(local).read_bytes()
    with zipfile.ZipFile(local) as archive:
        return archive.read(member)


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
