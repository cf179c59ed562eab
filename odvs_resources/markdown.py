"""Showing users' text as plain text in Dagster, which renders descriptions as Markdown."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg


def as_markdown(text: str) -> str:
    """Escape text so that Markdown shows it as it is."""
    return re.sub(r"[\\`*_\[\]<>#|~&]", r"\\\g<0>", text)


def text_table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue | None:
    """Make a table for Dagster's metadata, or None if there are no rows.

    It is not Markdown, so that no cell is taken for markup.
    """
    if not rows:
        return None
    schema = dg.TableSchema([dg.TableColumn(name) for name in rows[0]])
    return dg.TableMetadataValue([dg.TableRecord(dict(row)) for row in rows], schema)
