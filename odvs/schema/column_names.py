"""Matching a source's headers to the dataset's columns, and naming the new ones.

A column's name is what the table stores. Its label is the header that it had in the source.
"""

import re
from collections.abc import Sequence
from itertools import count

from odvs.errors import InputError
from odvs.names import quoted, snake_case, unit_signs, units_differ
from odvs.storage.metadata.schemas import Column


def plain_names(headers: Sequence[str], snake: bool) -> list[str]:
    """Make a column name from each header, in snake case if `snake`.

    An empty header becomes `column_N`. The names may still repeat.
    """
    names = map(snake_case, headers) if snake else headers
    return [name if name.strip() else f"column_{at}" for at, name in enumerate(names, 1)]


def match_columns(
    headers: Sequence[str], names: Sequence[str], columns: Sequence[Column]
) -> list[Column | None]:
    """Find the dataset's column for each header. `names` are the headers' plain names.

    A header goes to the column of that name, else of that label, else of its plain name. The label
    from before a rename comes last of all.
    """
    by_name = {column.name: column for column in columns}
    labels, present, renamed = {c.label for c in columns}, set(headers), renamed_columns(columns)
    # In a dataset whose `Id` is stored as `id`, and whose `id` as `id_2`, both go by their labels.
    displaced = {
        column.label
        for column in columns
        if column.name not in present and (owner := by_name.get(column.label))
        if owner.label != owner.name and owner.label in present
    }
    exact = [None if header in displaced else header for header in headers]
    new_names = [
        name if name in renamed and header not in labels else None
        for header, name in zip(headers, names, strict=True)
    ]
    matches: list[Column | None] = [None] * len(headers)
    free = dict(by_name)
    turns = [(exact, "name"), (new_names, "name"), (headers, "label"), (names, "name")]
    for wanted, attribute in turns:
        waiting: dict[str | None, list[Column]] = {}
        for column in free.values():
            waiting.setdefault(getattr(column, attribute), []).append(column)
        for at, text in enumerate(wanted):
            if matches[at] is None and waiting.get(text):
                matches[at] = free.pop(waiting[text].pop(0).name)
    # A team's `OrderID` keeps its name, however a file spells it.
    spelled = {_bare(name): name for name, column in free.items() if column.foreign}
    for at, header in enumerate(headers):
        if matches[at] is None and _bare(header) and _bare(header) in spelled:
            matches[at] = free.pop(spelled.pop(_bare(header)))
    unmatched = {h for h, match in zip(headers, matches, strict=True) if h.strip() and not match}
    for header, match in zip(headers, matches, strict=True):
        if match and match.label in unmatched - {header} and match.name not in renamed:
            raise InputError(
                f"The headers {quoted(match.label)} and {quoted(header)} can each mean column "
                f"{quoted(match.name)}.",
                "Give the new column another header.",
            )
    return matches


def renamed_columns(columns: Sequence[Column]) -> set[str]:
    """Name the columns that were renamed since they got their labels."""
    names = {column.name for column in columns}

    def follows_label(column: Column) -> bool:
        spellings = (column.label, snake_case(column.label))
        # A repeated or empty header got a number.
        stem = re.sub(r"_\d+$", "", column.name)
        numbered = stem in spellings and stem in names
        return column.name in spellings or numbered or (stem == "column" and not spellings[1])

    return {c.name for c in columns if c.name != c.label and not follows_label(c)}


def column_labels(headers: Sequence[str], matches: Sequence[Column | None]) -> list[str]:
    """Choose the label for each header's column: the header, unless that is only the stored name.

    So an export keeps the dataset's labels. But a column gives up a label that now heads another.
    """
    pairs = list(zip(headers, matches, strict=True))
    taken = {h for h, match in pairs if h.strip() and (match is None or match.label != h)}
    return [m.label if m and h == m.name and m.label not in taken else h for h, m in pairs]


def refuse_files_that_disagree(
    headings: Sequence[Sequence[str | None]],
    names: Sequence[str],
    matches: Sequence[Column | None],
    columns: Sequence[Column],
) -> None:
    """Refuse files whose headers mean other columns together than they do in each file alone.

    `headings` has the header of each column in each file, or None.
    """
    for own in dict.fromkeys(zip(*headings, strict=True)):
        headers = {at: header for at, header in enumerate(own) if header is not None}
        alone = match_columns(list(headers.values()), [names[at] for at in headers], columns)
        for (at, header), column in zip(headers.items(), alone, strict=True):
            if column is not None and column is not matches[at] and header.strip():
                raise InputError(
                    f"Header {quoted(header)} means column {quoted(column.name)} in one of the "
                    "files, but not beside the headers of the others.",
                    "Ingest the files separately, or give them the same headers.",
                )


def check_units(
    labels: Sequence[str], matches: Sequence[Column | None], partial: bool
) -> list[str]:
    """Return a warning for each header whose unit signs differ from its column's label.

    With `partial`, stored rows stay, so two different units in one column raise InputError.
    """
    warnings = []
    for label, column in zip(labels, matches, strict=True):
        if column is None or label == column.name or unit_signs(label) == unit_signs(column.label):
            continue
        cause = (
            f"Header {quoted(label)} was taken for column {quoted(column.name)}, which was headed "
            f"{quoted(column.label)}."
        )
        if partial and units_differ(label, column.label):
            raise InputError(
                f"{cause} Its rows would be in two units.",
                f"If that is meant, head it {quoted(column.name)}. If not, give it another name.",
            )
        warnings.append(cause)
    return warnings


def unique_names(
    headers: Sequence[str],
    names: Sequence[str],
    matches: Sequence[Column | None],
    columns: Sequence[Column],
) -> list[str]:
    """Give each header a distinct column name.

    Matched columns keep their names. Of the rest, a repeat becomes `name_2`, `name_3` and so on.
    """
    chosen = {at: column.name for at, column in enumerate(matches) if column is not None}
    taken = {column.name for column in columns}
    # A header that needs no change has the first claim to its name.
    for at in sorted(range(len(names)), key=lambda at: headers[at] != names[at]):
        if at not in chosen and names[at] not in taken:
            chosen[at] = names[at]
            taken.add(names[at])
    for at, name in enumerate(names):
        if at not in chosen:
            chosen[at] = next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in taken)
            taken.add(chosen[at])
    return [chosen[at] for at in range(len(names))]


def _bare(name: str) -> str:
    """Reduce a name to its letters and digits in lower case, so `OrderID` equals `order_id`."""
    return snake_case(name).replace("_", "")
