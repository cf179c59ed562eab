"""Reading dates that are not ISO 8601: day first, month first, or in a `strptime` format.

Arrow's own `strptime` takes 31 February for 2 March, and depends on the C library's locale.
"""

import re
from collections.abc import Sequence
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from odvs.columnar.text import joined_text
from odvs.columnar.types import TIMESTAMP, TIMESTAMP_UTC
from odvs.columnar.workspace import Piece, Workspace
from odvs.names import quoted
from odvs.sources.inference.parsing import all_match, all_of, parse, without_marks
from odvs.sources.inference.results import (
    ColumnFormat,
    Respelled,
    TypeAmbiguity,
    first_values,
    load_pieces,
)

# Days since 1900, as a spreadsheet shows a date that has lost its format.
SERIAL = "serial"
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTHS = {
    spelling: f"{number:02}"
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelling in (name, name[:3], "sept" if number == 9 else name)
}
_FIELDS = {
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d\d)",
    **{letter: rf"(?P<{letter}>\d\d?)" for letter in "mdH"},
    "I": r"(?P<H>\d\d?)",
    **{letter: rf"(?P<{letter}>\d\d)" for letter in "MS"},
    "f": r"(?P<f>\d{1,6})0*",
    **dict.fromkeys("bB", r"(?P<b>[A-Za-z]{3,9})\.?"),
    **dict.fromkeys("aA", r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)"),
    "p": r"(?P<p>[AaPp])[Mm]",
    "z": r"(?P<z>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)",
    "%": "%",
}
_CLOCK = r"(?:(?:T|,? +){H}:{M}(?::{S}(?:\.{f})?)?(?: ?{p})?(?: ?{z})?)?".format(**_FIELDS)
# Two-digit years from this one on are in the 1900s, as POSIX has it.
_PIVOT = "69"
_SERIAL_OF_1970 = 25_569
_YEAR = r"(?P<year>\d{4}|\d\d)(?![\d:.])"
_MONTH_NAME = r"[A-Za-z]{3,9}\.?"
# The shape of a column's first value, and the formats that it may be in.
_CANDIDATE_FORMATS = {
    # Points count only in a padded date, since 2024.1.5 and 1.2.10 are version numbers.
    r"\d{4}(?P<a>[-/]|\.(?=\d\d\.\d\d))\d\d?(?P=a)\d": ["%Y{a}%m{a}%d"],
    rf"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)\d\d?(?P<a>[-/.]|\. )\d\d?(?P=a){_YEAR}": [
        "%d{a}%m{a}{year}",
        "%m{a}%d{a}{year}",
    ],
    rf"\d\d?(?P<a>\. |[- /]?){_MONTH_NAME}(?P<b>, |[- /]?){_YEAR}": ["%d{a}%b{b}{year}"],
    rf"{_MONTH_NAME}(?P<a>[- /])\d\d?(?P<b>, |[- /]){_YEAR}": ["%b{a}%d{b}{year}"],
}
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*(,? )", re.I)
_ISO = "%Y-%m-%d"


def check_date_format(text: str) -> None:
    """Raise ValueError unless `text` is `serial` or a `strptime` format that ODVS can read."""
    if text != SERIAL:
        _format_regex(text)


def as_iso(text: pa.Array, date_format: str) -> pa.Array | None:
    """Rewrite dates from `date_format` as ISO 8601 text, or return None if one is not in it.

    Whether the dates exist is not checked.
    """
    encoded = pc.dictionary_encode(text)
    values = encoded.dictionary
    iso = (
        _serials_as_iso(values) if date_format == SERIAL else _formatted_as_iso(values, date_format)
    )
    return None if iso is None else iso.take(encoded.indices)


def respell_in_format(
    pieces: Sequence[Piece], marks: Sequence[str], date_format: str, workspace: Workspace
) -> Respelled | None:
    """Rewrite a column of dates from one given format as ISO 8601 text.

    Return None unless every value is a real date in that format.
    """
    probe = first_values(pieces, marks)
    if not len(probe) or _as_real_dates(probe, date_format) is None:
        return None
    plain = []
    for text in load_pieces(pieces):
        if (iso := _as_real_dates(without_marks(text, marks), date_format)) is None:
            return None
        plain.append(workspace.keep(pc.coalesce(iso, text)))
    return Respelled(plain, None if date_format == _ISO else date_format)


def respell_dates(
    pieces: Sequence[Piece], marks: Sequence[str], style: ColumnFormat, workspace: Workspace
) -> Respelled | TypeAmbiguity | None:
    """Find the one date format that fits a text column, and rewrite the column as ISO 8601 text.

    Return a Doubt if the dates are ambiguous or defy a strict format, and None if they are no
    dates.
    """
    if not len(probe := first_values(pieces, marks)):
        return None
    value = probe[0].as_py()
    candidates = formats_like(value)
    readings = {f: r for f in candidates if (r := respell_in_format(pieces, marks, f, workspace))}
    if not readings:
        return None
    options = " or ".join(f"--date-format {quoted(each)}" for each in readings)
    if style.strict_date and style.date_format in candidates:
        reason = f"its dates do not all fit {style.date_format}"
        return TypeAmbiguity(reason, f"Correct them, or pass {options}.")
    if "%y" in candidates[0]:
        return TypeAmbiguity(
            f"{quoted(value)} has no century",
            f"If 69 to 99 are in the 1900s and the rest in the 2000s, pass {options}.",
        )
    first, *others = readings.values()
    if not others:
        return first
    if all(map(pa.Array.equals, load_pieces(first.pieces), load_pieces(others[0].pieces))):
        return Respelled(first.pieces, None)
    return TypeAmbiguity(f"{quoted(value)} may have the day or the month first", f"Pass {options}.")


def formats_like(value: str) -> list[str]:
    """Return the `strptime` formats that a date may be in, judging by its shape alone."""
    weekday = _WEEKDAY.match(value)
    lead, value = (f"%a{weekday[2]}", value[weekday.end() :]) if weekday else ("", value)
    for shape, formats in _CANDIDATE_FORMATS.items():
        if found := re.match(shape, value):
            parts = found.groupdict()
            parts["year"] = "%y" if len(parts.get("year", "")) == 2 else "%Y"
            return [lead + each.format(**parts) for each in formats]
    return []


@cache
def _format_regex(date_format: str) -> str:
    """Translate a `strptime` format into a regex with a group for each field, or raise ValueError.

    A format without a time also matches a date that is followed by one.
    """
    parts = re.findall(r"%-?.?|[^%]", date_format, re.S)
    pattern = ""
    for before, part, after in zip(["", *parts], parts, [*parts[1:], ""], strict=False):
        if part[0] != "%":
            pattern += " +" if part == " " else rf"\x{{{ord(part):x}}}"
        elif len(part) < 2 or part[-1] not in _FIELDS:
            raise ValueError(f"{part} is not one of {' '.join(f'%{key}' for key in _FIELDS)}")
        else:
            # Without a separator, only their lengths tell two numbers apart.
            packed = any(re.fullmatch("%[YymdHIMS]", other) for other in (before, after))
            pattern += _FIELDS[part[-1]].replace(r"\d\d?", r"\d\d" if packed else r"\d\d?")
    names = re.findall(r"\(\?P<(\w)>", pattern)
    if len(set(names)) < len(names) or any(
        len(set(pair) & set(names)) != 1 for pair in ("Yy", "mb")
    ):
        raise ValueError("a date format has a year, a month and no field twice, as %d/%m/%Y does")
    if ("%I" in parts) != ("p" in names) or ("H" not in names and set("MSfz") & set(names)):
        raise ValueError("a time needs %H, or else %I and %p")
    return f"^{pattern}{'' if 'H' in names else _CLOCK}$"


def _formatted_as_iso(values: pa.Array, date_format: str) -> pa.Array | None:
    """Rewrite dates in a `strptime` format as ISO 8601, or return None if one does not match."""
    found = pc.extract_regex(values, _format_regex(date_format))
    if found.null_count:
        return None
    part = {field.name: found.field(field.name) for field in found.type}
    absent = pa.repeat("", len(values))

    def two(name: str, default: str = "00") -> pa.Array:
        return (
            pc.ascii_lpad(part[name], 2, "0") if name in part else pa.repeat(default, len(values))
        )

    if "y" in part:
        part["Y"] = joined_text(pc.if_else(pc.less(part["y"], _PIVOT), "20", "19"), part["y"])
    if "b" in part:
        known = pc.index_in(pc.ascii_lower(part["b"]), pa.array(list(_MONTHS)))
        part["m"] = pa.array(list(_MONTHS.values())).take(known)
    day = joined_text(part["Y"], "-", two("m"), "-", two("d", "01"))
    if day.null_count or (hour := _hours(two("H"), part.get("p", absent))) is None:
        return None
    fraction = pc.ascii_rpad(part.get("f", absent), 6, "0")
    zone = pc.replace_substring_regex(part.get("z", absent), "UTC|GMT", "Z")
    moment = joined_text(day, " ", hour, ":", two("M"), ":", two("S"), ".", fraction, zone)
    return pc.if_else(pc.equal(part["H"], ""), day, moment)


def _hours(hours: pa.Array, half: pa.Array) -> pa.Array | None:
    """Convert hours to the 24-hour clock, where `half` is a, p or empty for each.

    Return None if an hour with AM or PM is not from 1 to 12.
    """
    number, plain = hours.cast(pa.int32()), pc.equal(half, "")
    if not all_of(pc.or_(plain, pc.and_(pc.greater(number, 0), pc.less(number, 13)))):
        return None
    afternoon = pc.if_else(pc.equal(pc.ascii_lower(half), "p"), 12, 0)
    moved = pc.add(pc.if_else(pc.equal(number, 12), 0, number), afternoon)
    return pc.if_else(plain, hours, pc.ascii_lpad(moved.cast(pa.string()), 2, "0"))


def _serials_as_iso(values: pa.Array) -> pa.Array | None:
    """Rewrite a spreadsheet's serial day numbers as ISO 8601 text, or return None if one is not."""
    # Only days from March 1900 on are read, because a spreadsheet's calendar is wrong before that.
    if not all_match(values, r"^(6[1-9]|[7-9]\d|[1-9]\d{2,5})(\.\d+)?$"):
        return None
    days = pc.subtract(values.cast(pa.float64()), _SERIAL_OF_1970)
    milliseconds = pc.round(pc.multiply(days, 86_400_000)).cast(pa.int64())
    moments = pc.multiply(milliseconds, 1000).cast(TIMESTAMP).cast(pa.string())
    return pc.replace_substring(moments, " 00:00:00.000000", "")


def _as_real_dates(text: pa.Array, date_format: str) -> pa.Array | None:
    """Rewrite dates as ISO 8601 text, or return None unless all are in the format and exist."""
    iso = as_iso(text, date_format)
    exists = iso is not None and any(parse(iso, k) is not None for k in (TIMESTAMP, TIMESTAMP_UTC))
    return iso if exists else None
