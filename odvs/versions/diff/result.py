"""The result of a diff: its rows and cells, and the changes of key, contract and other rules."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from odvs import notebook
from odvs.columnar.exact import differs
from odvs.columnar.json_text import python_values
from odvs.columnar.preview import shown_columns
from odvs.columnar.rows import Rows
from odvs.columnar.text import as_given, json_rows
from odvs.columnar.workspace import Workspace
from odvs.drift.results import ColumnDrift, most_drifted_first
from odvs.engines.local.comparison import in_common_types
from odvs.errors import InputError
from odvs.names import counted, quoted
from odvs.provenance import SchemaChange
from odvs.results import Result, Unpicklable
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.schemas import Column
from odvs.versions.diff import markdown
from odvs.versions.read import as_table

# A contract with more new rules than this is summed up in one line.
_LISTED_NEW_RULES = 3
_NAMED_COLUMNS = 12
# No more rows than this fit in a comment.
_MAX_MARKDOWN_ROWS = 1000
_MARKDOWN_LINE_LENGTH = 300


class RuleChange(Result):
    """A change to one of a dataset's rules, with its old and new value.

    `rule` is a path such as `key` or `contract.min_value`. None is a rule that is not set.
    """

    rule: str
    column: str | None = None
    old: Any = None
    new: Any = None

    def __str__(self) -> str:
        subject = self.rule if self.column is None else f"{self.rule} of {quoted(self.column)}"
        old, new = (json.dumps(value, ensure_ascii=False) for value in (self.old, self.new))
        if self.old is None:
            return f"added {subject} ({new})"
        if self.new is None:
            return f"removed {subject} ({old})"
        return f"changed {subject} ({old} to {new})"


@dataclass(frozen=True)
class DifferingRows:
    """The rows that a diff found to be added, removed or changed."""

    added: Rows
    removed: Rows
    # The changed rows before and after, side by side, in the columns that both sides have.
    before: Rows
    after: Rows
    workspace: Workspace


@dataclass(frozen=True)
class Diff(Unpicklable):
    """The difference between two tables, in rows, cells, columns and rules.

    Counts are over the columns that both sides have. Without a key no row is `changed`.
    """

    old: str
    new: str
    key: tuple[str, ...]
    added: int
    removed: int
    changed: int
    changed_cells: int
    changed_by_column: dict[str, int]
    schema_changes: list[SchemaChange]
    _rows: DifferingRows = field(repr=False, compare=False)
    # Between two versions. A file has no rules.
    rule_changes: Sequence[RuleChange] = ()
    # Each column's drift, if it was asked for.
    stats: Sequence[ColumnDrift] | None = None
    # The old columns, the same under the names that they have in `changed_rows`, and the new ones.
    _columns: tuple[Sequence[Column], ...] = field(default=((),) * 3, repr=False, compare=False)

    @property
    def differs(self) -> bool:
        """Whether any row, column or rule differs. The order of rows does not count."""
        rows = self.added or self.removed or self.changed
        return bool(rows or self.schema_changes or self.rule_changes)

    @property
    def summary(self) -> str:
        """The counts of rows and cells, in words."""
        cells = f" ({counted(self.changed_cells, 'cell')})" if self.changed else ""
        return f"{self.added:,} added, {self.removed:,} removed, {self.changed:,} changed{cells}"

    @property
    def cells_summary(self) -> str:
        """The number of changed cells in each of the columns that have most, in words."""
        most = Counter(self.changed_by_column).most_common(_NAMED_COLUMNS)
        rest = len(self.changed_by_column) - len(most)
        more = f" and {counted(rest, 'more column')}" if rest else ""
        return ", ".join(f"{name} {number:,}" for name, number in most) + more

    def rule_lines(self) -> list[str]:
        """Word the changes of rules. Many new rules of the contract are only counted."""
        new = [c for c in self.rule_changes if c.old is None and c.rule.startswith("contract.")]
        if len(new) <= _LISTED_NEW_RULES:
            return list(map(str, self.rule_changes))
        others = (str(change) for change in self.rule_changes if change not in new)
        return [*others, f"added {len(new):,} rules to the contract"]

    def added_rows(self, limit: int | None = None, offset: int = 0) -> pa.Table:
        """Return the rows that only the new side has."""
        return as_table(_part(self._rows.added, limit, offset), self._columns[2])

    def removed_rows(self, limit: int | None = None, offset: int = 0) -> pa.Table:
        """Return the rows that only the old side has."""
        return as_table(_part(self._rows.removed, limit, offset), self._columns[0])

    def changed_rows(self, limit: int | None = None, offset: int = 0) -> tuple[pa.Table, pa.Table]:
        """Return the changed rows as they were and as they are, as two tables in one order."""
        before, after = self._changed(limit, offset)
        return as_table(before, self._columns[1]), as_table(after, self._columns[2])

    def changed_columns(self, limit: int | None = None, offset: int = 0) -> list[set[str]]:
        """List for each of `changed_rows` the columns in which it differs."""
        before, after = in_common_types(*self._changed(limit, offset), self._rows.workspace)
        found: list[set[str]] = [set() for _ in range(len(after))]
        for name in self.changed_by_column if found else ():
            old, new = (rows.select([name]).block(0, len(found))[0] for rows in (before, after))
            for row in np.flatnonzero(differs(old, new)):
                found[row].add(name)
        return found

    def cells(self, limit: int | None = None, offset: int = 0) -> Iterator[dict[str, Any]]:
        """Yield the `key`, `column`, `old` and `new` of each changed cell of `limit` rows.

        Values are as JSON has them: dates and decimals are text.
        """
        before, after = self._changed(limit, offset)
        common = in_common_types(before, after, self._rows.workspace)
        for span in after.spans():
            old, new = before.block(*span), after.block(*span)
            left, right = (rows.block(*span) for rows in common)
            names = list(self.changed_by_column)
            masks = np.stack([differs(left[name], right[name]) for name in names], axis=1)
            keys = json_records(new.select(self.key))
            olds, news = (
                [python_values(as_given(b[n], b.field(n))) for n in names] for b in (old, new)
            )
            for row, at in np.argwhere(masks).tolist():
                yield {
                    "key": keys[row],
                    "column": names[at],
                    "old": olds[at][row],
                    "new": news[at][row],
                }

    def to_dict(self, limit: int | None = 100, offset: int = 0) -> dict[str, Any]:
        """Return the counts, and up to `limit` rows of each kind from `offset` on, as JSON."""
        most = max(self.added, self.removed, self.changed)
        added, removed = (
            [row for block in _part(rows, limit, offset).batches() for row in json_records(block)]
            for rows in (self._rows.added, self._rows.removed)
        )
        return {
            "old": self.old,
            "new": self.new,
            "key": list(self.key),
            "differs": self.differs,
            "added": self.added,
            "removed": self.removed,
            "changed": self.changed,
            "changed_cells": self.changed_cells,
            "changed_by_column": self.changed_by_column,
            "schema_changes": [change.to_dict() for change in self.schema_changes],
            "rule_changes": [change.to_dict() for change in self.rule_changes],
            "stats": None if self.stats is None else [column.to_dict() for column in self.stats],
            "added_rows": added,
            "removed_rows": removed,
            "cells": list(self.cells(limit, offset)),
            "truncated": limit is not None and most > offset + limit,
        }

    def to_markdown(self, limit: int | None = 20) -> str:
        """Write a report for a pull request's comment, with up to `limit` rows of each kind.

        Each section has a budget, so the whole stays under GitHub's 65,536 characters.
        """
        code, long = markdown.code, _MARKDOWN_LINE_LENGTH
        report = self.to_dict(
            min(_MAX_MARKDOWN_ROWS, _MAX_MARKDOWN_ROWS if limit is None else limit)
        )
        changes = [
            code(text, long) for text in (*map(str, self.schema_changes), *self.rule_lines())
        ]
        by_column = Counter(self.changed_by_column).most_common()
        counts = [f"{code(name)}: {number:,}" for name, number in by_column]
        stats = [
            [cell and code(cell, long) for cell in column.cells()]
            for column in most_drifted_first(self.stats or ())
        ]
        key = self.key[: markdown.MAX_COLUMNS]
        cells = (
            [
                *(_markdown_value(cell["key"][name]) for name in key),
                code(cell["column"]),
                *_markdown_change(cell["old"], cell["new"]),
            ]
            for cell in report["cells"]
        )
        headers = [*map(code, key), "Column", "Old", "New"]
        parts = [
            f"### {code(self.old, long)} to {code(self.new, long)}",
            f"{self.summary}." if self.differs else "No row, column or rule differs.",
            markdown.items("Columns and rules", changes, 6_000),
            markdown.items("Changed cells by column", counts, 3_000),
            markdown.table("Drift", ColumnDrift.headers, stats, len(stats), "column", 12_000),
            markdown.table("Changed cells", headers, cells, self.changed_cells, "cell", 14_000),
            _markdown_rows("Removed rows", report["removed_rows"], self.removed),
            _markdown_rows("Added rows", report["added_rows"], self.added),
        ]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _repr_html_(self) -> str:
        """Show the counts, the changes of columns and rules, and the first rows of each kind."""
        parts = []
        if changes := [*map(str, self.schema_changes), *self.rule_lines()]:
            parts.append(notebook.fields({"columns and rules": changes}))
        if self.changed:
            parts.append(notebook.line(f"Cells: {self.cells_summary}"))
        if self.stats:
            parts += [notebook.line("Drift"), _stats_html(self.stats)]
        if self.changed:
            parts += [notebook.line("Changed"), self._changed_html()]
        for title, rows in (("Added", self._rows.added), ("Removed", self._rows.removed)):
            if len(rows):
                shown = notebook.table(shown_columns(rows), len(rows), len(rows.names))
                parts += [notebook.line(title), shown]
        counts = f"{self.added:,} added, {self.removed:,} removed, {self.changed:,} changed"
        cells = f" in {counted(self.changed_cells, 'cell')}" if self.changed else ""
        return notebook.page(f"{self.old} → {self.new}", counts + cells, *parts)

    def _changed_html(self) -> str:
        """Show the first changed rows: their key, the columns that changed, and then the others."""
        before, after = self._changed(notebook.SHOWN_ROWS, 0)
        marked = self.changed_columns(notebook.SHOWN_ROWS)
        edited = set().union(*marked)
        names = sorted(after.names, key=lambda name: (name not in self.key, name not in edited))
        columns = []
        olds, news = (shown_columns(rows.select(names)) for rows in (before, after))
        for old, new in zip(olds, news, strict=True):
            cells = zip(old.values, new.values, marked, strict=True)
            values = [notebook.Change(a, b) if new.name in row else b for a, b, row in cells]
            columns.append(new._replace(values=values))
        return notebook.table(columns, self.changed, len(names))

    def _changed(self, limit: int | None, offset: int) -> tuple[Rows, Rows]:
        """Select a page of the changed rows, as they were and as they are."""
        return _part(self._rows.before, limit, offset), _part(self._rows.after, limit, offset)


def rule_changes(old: DatasetConfig, new: DatasetConfig) -> list[RuleChange]:
    """List the rules that differ between two configurations of a dataset."""
    before, after = dict(_flattened(old)), dict(_flattened(new))
    return [
        RuleChange(rule=at[0], column=at[1], old=before.get(at), new=after.get(at))
        for at in before | after
        if before.get(at) != after.get(at)
    ]


def detach_rows(diff: Diff, workspace: Workspace) -> Diff:
    """Copy a diff's rows, so that it does not keep the row groups they lie in alive."""
    held = diff._rows.added, diff._rows.removed, diff._rows.before, diff._rows.after
    added, removed, before, after = (
        Rows.stage(rows.schema, rows.batches(), workspace) for rows in held
    )
    return replace(diff, _rows=DifferingRows(added, removed, before, after, workspace))


def json_records(block: pa.RecordBatch) -> list[Any]:
    """Convert a block to one dictionary of JSON values for each row."""
    return python_values(json_rows(block))


def _stats_html(stats: Sequence[ColumnDrift]) -> str:
    """Show the statistics of the columns that have drifted most."""
    rows = [column.cells() for column in most_drifted_first(stats)[: notebook.SHOWN_COLUMNS]]
    columns = [
        notebook.ShownColumn(header, [row[at] or () for row in rows])
        for at, header in enumerate(ColumnDrift.headers)
    ]
    return notebook.table(columns, len(stats), len(columns))


def _markdown_rows(title: str, rows: Sequence[Mapping[str, Any]], total: int) -> str:
    """Make the section of a report that lists added or removed rows, in their first columns."""
    every = list(rows[0]) if rows else []
    names = every[: markdown.MAX_COLUMNS]
    if len(every) > len(names):
        title += f" ({len(names)} of {len(every):,} columns)"
    cells = ([_markdown_value(row[name]) for name in names] for row in rows)
    return markdown.table(title, list(map(markdown.code, names)), cells, total, "row", 10_000)


def _markdown_change(old: Any, new: Any) -> list[str]:
    """Show a cell's two values so that they look different, as 12 and the text 12 would not."""
    texts = [None if value is None else _as_text(value) for value in (old, new)]
    if texts[0] == texts[1]:
        texts = [json.dumps(value, ensure_ascii=False) for value in (old, new)]
    return list(map(_markdown_value, notebook.from_difference(notebook.Change(*texts))))


def _markdown_value(value: Any) -> str:
    return "*null*" if value is None else markdown.code(_as_text(value))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _flattened(rules: DatasetConfig) -> Iterator[tuple[tuple[str, str | None], Any]]:
    """List each rule by its path and column. Arrow metadata and found formats are no rules."""
    values = rules.model_dump(mode="json", exclude={"metadata", "formats"})
    contract: Mapping[str, Any] = values.pop("contract") or {}
    for column, kind in values.pop("types").items():
        yield ("types", column), kind
    yield from (((name, None), value) for name, value in values.items() if value != [])
    parts = ("changes", "columns")
    yield from (((f"contract.{n}", None), value) for n, value in contract.items() if n not in parts)
    found: dict[tuple[str, str | None], list[Any]] = {}
    for entry in contract.get("changes", []):
        for name in (name for name in entry if name != "severity"):
            limit = f"{entry[name]} as a warning" if "severity" in entry else entry[name]
            found.setdefault((f"contract.{name}", None), []).append(limit)
    for entry in contract.get("columns", []):
        # Naming a column requires it. A contract may name one twice, as with two severities.
        for name, value in ({"required": True} | entry).items():
            if name != "name":
                found.setdefault((f"contract.{name}", entry["name"]), []).append(value)
    yield from ((at, given[0] if len(given) == 1 else given) for at, given in found.items())


def _part(rows: Rows, limit: int | None, offset: int) -> Rows:
    """Select at most `limit` rows from row `offset` on."""
    if offset < 0:
        raise InputError("The offset cannot be negative.")
    if limit is None and not offset:
        return rows
    stop = len(rows) if limit is None else min(offset + max(limit, 0), len(rows))
    return rows.pick(np.arange(min(offset, stop), stop))
