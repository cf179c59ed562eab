"""Escaped HTML, which is the only way that users' text may reach a page.

Streamlit reads Markdown in titles, labels, captions, alerts, tabs and buttons, so those get
literals alone. All other text is drawn here, as HTML in which every `str` is escaped. The values
and options of text boxes, select boxes and `st.code` are plain text already.
"""

import html
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import streamlit as st

Tone = Literal["", "info", "good", "warn", "bad"]

# A browser would drop these characters, or reverse the text around them.
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Plotly has its own small HTML, with formulas between dollar signs and fields after a percent sign.
_FOR_PLOTLY = {ord(mark): f"&#{ord(mark)};" for mark in "&<>$%#"}
_MAX_CELL_LENGTH = 200


@dataclass(frozen=True)
class Html:
    """A piece of HTML that is already escaped. A plain `str` is always treated as text."""

    source: str


Content = Html | str | None


def _visible(text: str) -> str:
    """Replace control and text-direction characters with visible escapes, such as `\\x07`."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def joined(parts: Iterable[Content]) -> Html:
    """Concatenate parts into HTML, escaping each `str` and skipping None."""
    # As an entity, a line break is safe from Streamlit's removal of indents.
    sources = (
        part.source
        if isinstance(part, Html)
        else html.escape(_visible(part)).replace("\n", "&#10;")
        for part in parts
        if part is not None
    )
    return Html("".join(sources))


def tag(name: str, *parts: Content, css: str = "", **attributes: str) -> Html:
    """Wrap parts in an HTML element, with the classes in `css`. Empty attributes are left out."""
    given = {"class": css, **attributes}
    spelled = "".join(f' {key}="{html.escape(value)}"' for key, value in given.items() if value)
    return Html(f"<{name}{spelled}>{joined(parts).source}</{name}>")


def link(text: str, url: str, *, button: bool = False) -> Html:
    """Return a link to a page of the explorer or to a web address.

    Any other URL, such as `javascript:`, gives the plain text.
    """
    css = "o-link o-button" if button else "o-link"
    if re.match(r"https?://", url):
        return tag("a", text, css=css, href=url, target="_blank", rel="noopener noreferrer")
    return tag("a", text, css=css, href=url) if re.match(r"/(?![/\\])", url) else joined([text])


def chip(text: str, tone: Tone = "") -> Html:
    """Return a small badge, coloured by its tone."""
    return tag("span", text, css=f"o-chip {tone}")


def chips(texts: Iterable[str], tone: Tone = "") -> Html | None:
    """Return a badge for each text, or None if there are none."""
    found = [chip(text, tone) for text in texts]
    return joined(found) if found else None


def muted(*parts: Content) -> Html:
    """Return parts in grey."""
    return tag("span", *parts, css="o-muted")


def code(text: str) -> Html:
    """Return text in a monospace font."""
    return tag("span", text, css="o-code")


def cell(value: str | None, skip: int = 0) -> Html:
    """Return a table cell's value, from character `skip` on and cut to a length.

    Null, empty text and surrounding spaces are each made visible.
    """
    if not value:
        return tag("span", "null" if value is None else "empty", css="o-null")
    shown = ("…" if skip else "") + truncate(value[skip:], _MAX_CELL_LENGTH)
    return joined([shown if value == value.strip() else f"“{shown}”"])


def truncate(text: str, length: int) -> str:
    """Shorten text to at most `length` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= length else text[: length - 1] + "…"


def plotly_text(*lines: str) -> str:
    """Escape lines for a Plotly label or hover text."""
    return "<br>".join(" ".join(_visible(line).split()).translate(_FOR_PLOTLY) for line in lines)


def graphviz_label(*lines: str) -> str:
    """Escape and quote lines as a left-aligned Graphviz label."""
    plain = (" ".join(_visible(line).split()) for line in lines)
    escaped = (t.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for t in plain)
    return '"' + "".join(f"{line}\\l" for line in escaped) + '"'


def show(*parts: Content, css: str = "") -> None:
    """Draw parts on the page, in a `div` with the classes in `css`."""
    st.html(tag("div", *parts, css=css).source)


def title(text: str, *below: Content) -> None:
    """Draw the page's title, with a line of grey text below it."""
    show(tag("h1", text, css="o-title"), tag("div", *below, css="o-text o-muted"))


def heading(text: str, *after: Content) -> None:
    """Draw a section's heading, with any further parts on the same line."""
    show(tag("h2", text, *after, css="o-heading"))


def say(*parts: Content) -> None:
    """Draw a paragraph."""
    show(*parts, css="o-text")


def hint(*parts: Content) -> None:
    """Draw a paragraph in small grey type."""
    show(*parts, css="o-text o-muted o-small")


def notice(tone: Tone, *parts: Content) -> None:
    """Draw a coloured message box. Screen readers announce a "bad" one as an alert."""
    role = "alert" if tone == "bad" else "status"
    show(tag("div", *parts, css=f"o-notice {tone}", role=role))


def warn(warnings: Iterable[str]) -> None:
    """Draw a message box for each warning."""
    for warning in warnings:
        notice("warn", f"Warning: {warning}")


def figures(*pairs: tuple[str, Content]) -> None:
    """Draw a row of headline numbers, each with its name."""
    boxes = (
        tag("div", tag("span", name), tag("b", value), css="o-figure") for name, value in pairs
    )
    show(*boxes, css="o-figures")


def facts(*pairs: tuple[str, Content]) -> None:
    """Draw a list of names and values. Those without a value are left out."""
    rows = (joined([tag("dt", name), tag("dd", value)]) for name, value in pairs if value)
    show(tag("dl", *rows, css="o-facts"))


def table(
    headers: Sequence[Content],
    rows: Iterable[Sequence[Content]],
    *,
    right: Collection[int] = (),
    marked: Collection[tuple[int, int]] = (),
    css: str = "",
) -> None:
    """Draw a table.

    `right` has the positions of the right-aligned columns, and `marked` the row and column of each
    cell to highlight.
    """

    def line(name: str, number: int, cells: Sequence[Content]) -> Html:
        looks = (
            " ".join(["right"] * (at in right) + ["changed"] * ((number, at) in marked))
            for at in range(len(cells))
        )
        return tag("tr", *(tag(name, c, css=look) for c, look in zip(cells, looks, strict=True)))

    body = (line("td", number, row) for number, row in enumerate(rows))
    whole = tag("thead", line("th", -1, headers)), tag("tbody", *body)
    show(tag("table", *whole, css=f"o-table {css}"), css="o-scroll")


def document(markdown: str) -> None:
    """Draw Markdown that ODVS wrote, such as a dataset card, without HTML, links or images.

    Users' text in it is escaped for CommonMark. Streamlit's own dialect has more syntax, and so is
    not used.
    """
    from markdown_it import MarkdownIt

    renderer = MarkdownIt("commonmark", {"html": False}).enable("table")
    rendered = renderer.disable(["image", "link", "autolink", "reference"]).render(markdown)
    show(Html(rendered), css="o-card")


def count(number: int, noun: str) -> str:
    """Format a number with its noun, as in "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: int | None) -> str:
    """Format an integer with thousands separators. None gives the empty text."""
    return "" if value is None else f"{value:,}"


def size(amount: float) -> str:
    """Format a number of bytes in decimal units."""
    from pydantic import ByteSize

    return ByteSize(amount).human_readable(decimal=True, separator=" ")


def utc_minute(time: datetime | None) -> str:
    """Format a time in UTC, to the minute. None gives the empty text."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if time else ""
