"""The HTML with which versions, diffs and results show as tables in a notebook."""

import html
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple, cast

from pydantic import BaseModel

from odvs.names import counted
from odvs.terminal import printable

SHOWN_ROWS, SHOWN_COLUMNS = 10, 30
_SHOWN_ITEMS, _SHOWN_BYTES = 50, 12
_CELL_LENGTH, _TEXT_LENGTH = 80, 600
# How much of what two long values share is shown before their first difference.
_CONTEXT_LENGTH = 20
_UNSEEN = re.compile(r"(\A +| +\Z|\n)")
# Text keeps the theme's colour, and backgrounds are translucent, so any theme can be read.
_STYLE = """<style>
.odvs{overflow-x:auto}
.odvs p{margin:.5em 0 .3em}
.odvs table{border-collapse:collapse;table-layout:auto;margin:0!important;font-size:12px}
.odvs tr{background:none!important}
.odvs th,.odvs td{padding:.25em .7em;max-width:none;text-align:left!important;vertical-align:top;
border-bottom:1px solid #8884}
.odvs .number{text-align:right!important}
.odvs code{font:inherit!important;color:inherit!important;background:none!important;
padding:0!important;white-space:pre-wrap}
.odvs .rows td,.odvs .rows code{white-space:pre}
.odvs i,.odvs small{opacity:.7;font-weight:normal}
.odvs del{background:#f8514940;text-decoration:none}
.odvs ins{background:#2ea04350;text-decoration:none}
.odvs summary{cursor:pointer}
</style>"""


class Change(NamedTuple):
    """The old and the new value of a changed cell."""

    old: object
    new: object


class ShownColumn(NamedTuple):
    """A column's name, its first values and the name of its type. Numbers align to the right."""

    name: str
    values: Sequence[object]
    type: str = ""
    is_number: bool = False


def page(title: str, summary: str, *parts: str) -> str:
    """Put a title and a summary, which are text, above the HTML of this module's functions."""
    head = f"<p><b>{_text(title)}</b> {_text(summary) if summary else ''}</p>"
    return f'{_STYLE}<div class="odvs">{head}{"".join(parts)}</div>'


def line(text: str) -> str:
    """Render text as a paragraph."""
    return f"<p>{_text(text)}</p>"


def folded(label: str, part: str) -> str:
    """Hide HTML behind a label, until that is clicked."""
    return f"<details><summary>{_text(label)}</summary>{part}</details>"


def table(columns: Sequence[ShownColumn], rows: int | None, width: int) -> str:
    """Render the first rows and columns of a table, and say what is left out.

    The whole table has `width` columns and `rows` rows. None stands for more rows than are shown.
    """
    aligned = [' class="number"' if column.is_number else "" for column in columns]
    head = "".join(
        f"<th{align}>{_text(column.name, _CELL_LENGTH)}"
        + (f"<br><small>{_text(column.type, _CELL_LENGTH)}</small>" if column.type else "")
        + "</th>"
        for column, align in zip(columns, aligned, strict=True)
    )
    body = [
        "".join(
            f"<td{align}>{_value(cell, in_row=True)}</td>"
            for cell, align in zip(row, aligned, strict=True)
        )
        for row in zip(*(column.values for column in columns), strict=True)
    ]
    more_rows = "more rows" if rows is None else _more(rows - len(body), "row")
    left_out = " and ".join(filter(None, [more_rows, _more(width - len(columns), "column")]))
    return (
        f'<table class="rows"><thead><tr>{head}</tr></thead>'
        f"<tbody>{''.join(f'<tr>{row}</tr>' for row in body)}</tbody></table>"
    ) + (f"<p><small>… {left_out}</small></p>" if left_out else "")


def fields(values: Mapping[str, object]) -> str:
    """Render names and their values as a table of two columns."""
    rows = (
        f"<tr><th>{_text(str(name), _CELL_LENGTH)}</th><td>{_value(value, in_row=False)}</td></tr>"
        for name, value in islice(values.items(), _SHOWN_ITEMS)
    )
    return f"<table>{''.join(rows)}</table>{_rest(len(values))}"


def filled_fields(model: BaseModel) -> dict[str, object]:
    """Return those fields of a model that its repr shows, and that are neither None nor empty."""
    shown = (name for name, field in type(model).model_fields.items() if field.repr)
    values = {name: getattr(model, name) for name in shown}
    return {name: value for name, value in values.items() if value not in (None, [], (), {})}


def model_page(model: BaseModel) -> str:
    """Render any model under the name of its class, with a row for each field."""
    return page(type(model).__name__, "", fields(filled_fields(model)))


def model_table(models: Sequence[BaseModel], names: Iterable[str] = ()) -> str:
    """Render models with a row for each, and a column for each field that any of them fills.

    `names` are the fields to show, by default all.
    """
    rows = [filled_fields(model) for model in models[:_SHOWN_ITEMS]]
    columns = []
    for name in names or type(models[0]).model_fields:
        if kinds := {type(row[name]) for row in rows if name in row}:
            values = [row.get(name, ()) for row in rows]
            columns.append(ShownColumn(name, values, is_number=kinds <= {int, float}))
    return table(columns[:SHOWN_COLUMNS], len(models), len(columns))


def _value(value: object, in_row: bool) -> str:
    """Render one value. Null, NaN and the empty string are in italics, which no text is.

    In a row of a table, text is cut shorter and inner tables are folded.
    """
    match value:
        case None:
            return "<i>null</i>"
        case float() if math.isnan(value):
            return "<i>NaN</i>"
        case bytes():
            cut = "…" if len(value) > _SHOWN_BYTES else ""
            return f"{value[:_SHOWN_BYTES].hex()}{cut} <i>{counted(len(value), 'byte')}</i>"
        case datetime():
            return _text(value.isoformat(" ", "seconds"))
        case Change():
            old, new = (_value(side, in_row) for side in from_difference(value))
            return f"<del>{old}</del> → <ins>{new}</ins>"
        case BaseModel() | Mapping():
            inner = filled_fields(value) if isinstance(value, BaseModel) else value
            is_folded = in_row or len(inner) > SHOWN_ROWS
            return (
                folded(counted(len(inner), "field"), fields(inner)) if is_folded else fields(inner)
            )
        case [BaseModel() as first, *_] if all(type(item) is type(first) for item in value):
            part = model_table(cast("Sequence[BaseModel]", value))
            return folded(counted(len(value), "row"), part) if in_row else part
        case list() | tuple():
            items = (_value(item, in_row) for item in value[:_SHOWN_ITEMS])
            return ", ".join(items) + _rest(len(value))
    return _text(str(value), _CELL_LENGTH if in_row else _TEXT_LENGTH)


def _text(text: str, length: int = _TEXT_LENGTH) -> str:
    """Escape text and cut it short. Line breaks, and spaces at either end, are made visible."""
    if not text:
        return '<i>""</i>'
    # A file's name may hold a lone surrogate, which a notebook cannot store.
    shown = printable(text[:length]).encode(errors="backslashreplace").decode()
    marked = _UNSEEN.sub(
        lambda found: f"<i>{found[0].replace(' ', '·').replace(chr(10), '↵')}</i>",
        html.escape(shown),
    )
    # MathJax passes over <code> everywhere. JupyterLab's does not heed the class tex2jax_ignore.
    return f"<code>{marked}</code>{'<i>…</i>' if len(text) > length else ''}"


def from_difference(change: Change) -> Change:
    """Drop the common start of two texts, if cutting them short would hide how they differ."""
    old, new = change
    if isinstance(old, str) and isinstance(new, str):
        differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        shared = next(differing, min(len(old), len(new)))
        if shared > _CELL_LENGTH - _CONTEXT_LENGTH:
            return Change(*(f"…{side[shared - _CONTEXT_LENGTH :]}" for side in (old, new)))
    return change


def _more(number: int, noun: str) -> str:
    return counted(number, f"more {noun}") if number > 0 else ""


def _rest(items: int) -> str:
    return f" <i>… {_more(items - _SHOWN_ITEMS, 'item')}</i>" if items > _SHOWN_ITEMS else ""
