"""Putting the tables of several files under one another."""

from collections import Counter

import pyarrow as pa

from odvs.columnar.casting import LossyCastError, arrange
from odvs.columnar.indices import starts_of
from odvs.columnar.logical import logical_of, marked
from odvs.columnar.logical_changes import contradicts, describe, joined
from odvs.columnar.rows import Rows
from odvs.columnar.types import type_name, widen
from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.names import listed, quoted, snake_case, units_differ
from odvs.sources.limits import check_columns
from odvs.sources.manifest import Places, Read, positional_names
from odvs.sources.untyped import shared_spelling

# A header, and how many equal ones stand before it in its file.
_Heading = tuple[str, int]


def unite(parts: list[Read], files: list[str], workspace: Workspace) -> Read:
    """Join the files, matching columns by header. One that a file lacks is null there."""
    if len(parts) == 1:
        return parts[0]
    headings: list[list[_Heading]] = []
    warnings = [warning for part in parts for warning in part.warnings]
    fields: dict[_Heading, pa.Field] = {}
    for part, file in zip(parts, files, strict=True):
        headings.append(own := _respelled(_headings(part.headers), list(fields)))
        warnings += [
            f"The headers {quoted(first)} and {quoted(header)} are read as one column."
            for (first, _), header in zip(own, part.headers, strict=True)
            if first != header
        ]
        for heading, field in zip(own, part.rows.schema, strict=True):
            known = fields.setdefault(heading, field)
            if (wide := widen(known.type, field.type)) is None:
                raise InputError(
                    f"Column {quoted(heading[0])} is {type_name(field.type)} in {file}, but "
                    f"{type_name(known.type)} in the files before it.",
                    "Ingest files of different types separately.",
                )
            fields[heading] = _shared_field(known, field, heading[0], file).with_type(wide)
    check_columns(len(fields), "these files together")
    names = positional_names(len(fields))
    schema = pa.schema([f.with_name(n) for f, n in zip(fields.values(), names, strict=True)])
    aligned, own_headers = [], []
    for part, own, file in zip(parts, headings, files, strict=True):
        place = {heading: at for at, heading in enumerate(own)}
        if lacking := [heading[0] for heading in fields if heading not in place]:
            warnings.append(f"{file} lacks {listed(lacking)}, so its rows give no value there.")
        places = [place.get(heading) for heading in fields]
        own_headers.append([None if at is None else part.headers[at] for at in places])
        try:
            aligned.append(arrange(part.rows, places, schema, workspace))
        except LossyCastError as error:
            raise InputError(f"{file} does not fit the other files: {error}.") from error
    first_rows = starts_of([len(part.rows) for part in parts])
    return Read(
        rows=Rows.concat(*aligned),
        headers=[header for header, _ in fields],
        places=Places.concat([part.places for part in parts], first_rows),
        warnings=list(dict.fromkeys(warnings)),
        metadata=_shared_metadata([part.metadata for part in parts]),
        headings={
            name: list(headers)
            for name, headers in zip(names, zip(*own_headers, strict=True), strict=True)
            if len(set(headers)) > 1
        },
    )


def _shared_field(first: pa.Field, other: pa.Field, header: str, file: str) -> pa.Field:
    old, new = logical_of(first), logical_of(other)
    if first is other or old is None or new is None:
        return shared_spelling(first, other)
    if contradicts(old, new):
        raise InputError(
            f"Column {quoted(header)} is {describe(new, old)} in {file}, but "
            f"{describe(old, new)} in the files before it.",
            "Ingest files of different types separately.",
        )
    return other if pa.types.is_null(first.type) else marked(first, joined(old, new))


def _shared_metadata(own: list[dict[str, str] | None]) -> dict[str, str] | None:
    """What all the files agree on."""
    if own[0] is None:
        return None
    return {k: v for k, v in own[0].items() if all((each or {}).get(k) == v for each in own)}


def _headings(headers: list[str]) -> list[_Heading]:
    seen: Counter[str] = Counter()
    headings = []
    for header in headers:
        headings.append((header, seen[header]))
        seen[header] += 1
    return headings


def _respelled(own: list[_Heading], earlier: list[_Heading]) -> list[_Heading]:
    """`order_id` goes under an earlier file's `Order ID`, as it would in a later version."""
    free: dict[str, list[_Heading]] = {}
    known, present = set(earlier), set(own)
    for heading in earlier:
        if heading not in present and (name := snake_case(heading[0])):
            free.setdefault(name, []).append(heading)
    matched = []
    for heading in own:
        alike = [] if heading in known else free.get(snake_case(heading[0]), [])
        same = len(alike) == 1 and not units_differ(alike[0][0], heading[0])
        matched.append(alike.pop() if same else heading)
    return matched
