"""The sheet of conflicts: writing it for a person, and reading their answers back."""

import codecs
import csv
import io
import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from odvs.backend import Backend
from odvs.columnar.text import to_text
from odvs.errors import InputError, StorageError
from odvs.ingest.job import Job
from odvs.ingest.read import ingest
from odvs.names import quoted
from odvs.storage.metadata.head import Head
from odvs.versions.export_formats import CELL_START, FORMULA_START, escape_formulas
from odvs.versions.merge.conflicts import FACTS, Answer, Take

# A sheet's path, or the error's table of conflicts with its last two columns filled in.
Resolutions = Any

_ANSWER = ("conflict", "resolution", "value")
_ESCAPED = f"{CELL_START}'('|{FORMULA_START})"


def write_sheet(conflicts: pa.Table, path: str | os.PathLike[str], dataset: str) -> str:
    """Write a merge's conflicts to a CSV file for a user to fill in, and return its path.

    A file with other content may hold someone's work, so it stays and the sheet gets a numbered
    name. In a folder the sheet is named for the dataset.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(conflicts.column_names)
    for batch in conflicts.to_batches():
        columns = [_shown(batch, name).to_pylist() for name in batch.schema.names]
        writer.writerows(zip(*columns, strict=True))
    # The byte order mark tells a spreadsheet that this is UTF-8.
    content, first = codecs.BOM_UTF8 + text.getvalue().encode(), Path(path).expanduser()
    try:
        first = first / f"{dataset}-conflicts.csv" if first.is_dir() else first
        for number in count(1):
            file = first if number == 1 else first.with_stem(f"{first.stem}-{number}")
            if not file.exists():
                file.write_bytes(content)
            if file.is_file() and file.read_bytes() == content:
                break
    except OSError as error:
        raise StorageError(
            f"There are conflicts, and {path} cannot be written: {error.strerror}.",
            "Nothing was committed. Name another file with --conflicts.",
        ) from error
    return str(file)


def read_answers(backend: Backend, given: Resolutions) -> dict[str, Answer]:
    """Read a user's resolutions from a sheet, table or mapping, by the conflicts' ids."""
    if isinstance(given, Mapping):
        rows = [(name, word, None) for name, word in given.items()]
    else:
        columns = _answer_columns(backend, given)
        rows = list(zip(*columns, strict=True))
    answers: dict[str, Answer] = {}
    for conflict, word, value in rows:
        answer = _answer(conflict, word, value) if conflict else None
        if answer and answers.setdefault(conflict.strip(), answer) != answer:
            raise InputError(f"Conflict {conflict} has two different resolutions.")
    return answers


def _answer_columns(backend: Backend, given: Resolutions) -> list[list[str | None]]:
    """Read the `conflict`, `resolution` and `value` columns of a filled-in sheet as text.

    It is read as any source is, since a spreadsheet may have saved it in its own way.
    """
    is_file = isinstance(given, str | os.PathLike)
    options = {"transform": False, "quote": '"', "sheet": 1} if is_file else {}
    batch = ingest(Job(backend, "sheet", given, options, frame=not is_file, head=Head()))
    headers = [label.strip().lower() for label in batch.labels]
    if missing := [name for name in _ANSWER if name not in headers]:
        raise InputError(
            f"The resolutions have no column {quoted(missing[0])}.",
            "Fill in the sheet that listed the conflicts, and keep its header.",
        )
    block = batch.rows.select([headers.index(name) for name in _ANSWER]).block(0, len(batch.rows))
    columns = [to_text(column) for column in block.columns]
    if is_file:
        columns[-1] = pc.replace_substring_regex(columns[-1], _ESCAPED, r"\1\2")
    return [column.to_pylist() for column in columns]


def _answer(conflict: str, word: str | None, value: str | None) -> Answer | None:
    """Parse one line of the sheet into an answer, or return None if it was left blank."""
    word = (word or "").strip().upper() or ("VALUE" if value else "")
    if not word:
        return None
    if word not in Take.__members__:
        raise InputError(
            f"Conflict {conflict} has the resolution {quoted(word.lower())}.",
            "A resolution is ours, theirs, base, null, both or rename. A value of your own goes "
            "under value.",
        )
    if value and word != "VALUE":
        raise InputError(f"Conflict {conflict} has both a resolution and a value.", "Clear one.")
    return Answer(Take.VALUE, value or "") if word == "VALUE" else Answer(Take[word])


def _shown(batch: pa.RecordBatch, name: str) -> pa.Array:
    """Render a column of conflicts for the sheet, with nulls spelled out and formulas escaped."""
    texts = batch.column(name)
    if name in FACTS[-3:]:
        of_a_cell = pc.is_in(batch.column("kind"), pa.array(["cell", "new row"]))
        texts = pc.coalesce(texts, pc.if_else(of_a_cell, "(null)", ""))
    # An apostrophe of the text's own is doubled, so that a copied value reads back as it was.
    return escape_formulas(pc.replace_substring_regex(texts, f"{CELL_START}'", r"\1''"))
