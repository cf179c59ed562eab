"""A program that writes one sheet of a workbook as CSV, and prints what it found as JSON.

It runs in a process of its own, on the standard library, calamine and xlrd alone: a damaged or very
sparse sheet can make calamine panic, or ask for more memory than there is.
"""

import csv
import errno
import json
import posixpath
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta
from typing import Any
from xml.etree import ElementTree

# Each cell starts with one of these, and an empty one has neither.
TEXT, VALUE = "'", "="
_MAX_MEMORY = 8 << 30
# What calamine loses: errors, formulas without a result, and dates before its calendar starts.
_CELL = re.compile(
    rb'<(?:\w+:)?c\s([^>]*?\br="([A-Z]+)(\d+)"[^>]*?)(?<!/)>(.*?)</(?:\w+:)?c>', re.S
)
_SUSPECT = re.compile(rb't="e"|<(?:\w+:)?f[\s>]|v>-')
_RESULT = re.compile(rb"<(?:\w+:)?v>([^<]+)<")
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_KIND = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_NOTES_SHEET_NAME = re.compile(
    r"read ?me|about|info(rmation)?|notes?|cover|contents|instructions|help|licen[cs]e", re.I
)


def dump(path: str, output: str, wanted: str, required: bool, most_cells: int) -> dict[str, Any]:
    """Write one sheet of the workbook at `path` to `output` as CSV, and return a report on it.

    `wanted` names the sheet, or is empty to have it chosen. Unless it is `required`, a workbook
    with one visible sheet may lack it. If no sheet can be written, the report's `fault` says why.
    """
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with open(path, "rb") as file:  # noqa: PTH123
        book = CalamineWorkbook.from_filelike(file)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    found: dict[str, Any] = {"sheets": names, "visible": visible}
    named = _find_sheet(wanted, names, visible)
    if wanted and named is None and (required or len(visible) > 1):
        return found | {"fault": "absent"}
    candidates = _candidates(book, [named] if named else visible)
    if len(candidates) > 1:
        return found | {"fault": "several"}
    sheet = next(iter(candidates), None)
    if sheet is None:
        return found | {"fault": "empty"}
    if sheet.height * sheet.width > most_cells:
        return found | {"fault": "large"}
    (top, left), lost = sheet.start, _LostCells(path, sheet.name)
    with open(output, "w", encoding="utf-8", newline="") as text:  # noqa: PTH123
        writer = csv.writer(text)
        for row, cells in enumerate(sheet.iter_rows()):
            if row >= top:
                writer.writerow(map(_cell_text, lost.restored(cells, row, left)))
    size = {"first_row": top + 1, "width": sheet.width}
    return found | size | {"sheet": sheet.name, "chosen": named is None, "unsaved": lost.unsaved}


def _find_sheet(wanted: str, names: list[str], visible: list[str]) -> str | None:
    """Return the sheet that `wanted` means: by name in any case, or by its visible position."""
    numbered = {str(number): name for number, name in enumerate(visible, 1)}
    alike = {name.strip().casefold(): name for name in names}
    return wanted if wanted in names else (numbered | alike).get(wanted.strip().casefold())


def _candidates(book: Any, names: list[str]) -> list[Any]:
    """Return the first two sheets with a table, or else the first two with one row or notes."""
    tables: list[Any] = []
    others: list[Any] = []
    for sheet in map(book.get_sheet_by_name, names):
        if sheet.start is not None:
            is_notes = sheet.width == 1 and _NOTES_SHEET_NAME.fullmatch(sheet.name.strip())
            (others if sheet.height == 1 or is_notes else tables).append(sheet)
        if len(tables) > 1:
            break
    return tables or others[:2]


def _cell_text(value: object) -> str:
    """Write a cell's value as text, behind the prefix that says whether it is text or a value."""
    if isinstance(value, str):
        return TEXT + value if value else ""
    if isinstance(value, float):
        return VALUE + (
            str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)
        )
    if isinstance(value, timedelta):
        minutes, rest = divmod(abs(value), timedelta(minutes=1))
        seconds = f"{rest.total_seconds():06.3f}".removesuffix(".000")
        return f"{TEXT}{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds}"
    return VALUE + str(value).lower()


class _LostCells:
    """The cells of a sheet that calamine wrongly gives as empty or as midnight.

    They are errors, formulas without a result, and dates before the workbook's calendar starts.
    """

    def __init__(self, path: str, sheet: str) -> None:
        self._rows: dict[int, dict[int, str | float]] = {}
        self._epoch = datetime(1899, 12, 30)
        # The first such formula of each row, by the row's number.
        self.unsaved: dict[int, str] = {}
        with open(path, "rb") as file:  # noqa: PTH123
            is_xls = file.read(2) != b"PK"
        if is_xls:
            self._search_xls(path, sheet)
        else:
            with zipfile.ZipFile(path) as archive:
                if "xl/workbook.xml" in archive.namelist():
                    for block in self._xlsx_blocks(archive, sheet):
                        self._search_xlsx(block)
                elif "content.xml" in archive.namelist():
                    self._search_ods(archive, sheet)

    def restored(self, cells: list[Any], row: int, left: int) -> list[Any]:
        """Put the lost values back into one row's cells, which start at column `left`."""
        for column, value in self._rows.get(row, {}).items():
            if 0 <= (at := column - left) < len(cells):
                if isinstance(value, str):
                    cells[at] = value
                elif isinstance(cells[at], time):
                    moment = self._epoch + timedelta(milliseconds=round(value * 86_400_000))
                    cells[at] = moment if value % 1 else moment.date()
        return cells

    def _xlsx_blocks(self, archive: zipfile.ZipFile, sheet: str) -> Iterator[bytes]:
        """Yield an .xlsx sheet's XML in blocks of whole rows, after noting the workbook's epoch."""
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        if any(part.get("date1904") in ("1", "true") for part in book.iterfind("{*}workbookPr")):
            self._epoch = datetime(1904, 1, 1)
        entry = next(e for e in book.iterfind("{*}sheets/{*}sheet") if e.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        part = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/").lower()
        rest = b""
        with archive.open(next(n for n in archive.namelist() if n.lower() == part)) as file:
            while block := file.read(1 << 20):
                whole, end, rest = (rest + block).rpartition(b"row>")
                yield whole + end

    def _search_xlsx(self, block: bytes) -> None:
        """Collect the errors, negative numbers and unsaved formulas in a block of .xlsx XML."""
        for cell in _CELL.finditer(block) if _SUSPECT.search(block) else ():
            attributes, letters, number, inside = cell.groups()
            result = _RESULT.search(inside)
            value: str | float | None = None
            if result and b't="e"' in attributes:
                value = result[1].decode()
            elif result and result[1].startswith(b"-") and b't="str"' not in attributes:
                value = float(result[1])
            elif not result and re.match(rb"\s*<(\w+:)?f", inside) and b't="str"' not in attributes:
                self.unsaved.setdefault(int(number), (letters + number).decode())
            if value is not None:
                column = sum((byte - 64) * 26**n for n, byte in enumerate(reversed(letters))) - 1
                self._rows.setdefault(int(number) - 1, {})[column] = value

    def _search_xls(self, path: str, name: str) -> None:
        """Collect the errors and the dates before the epoch in a sheet of an .xls file."""
        import xlrd

        book = xlrd.open_workbook(path, logfile=sys.stderr, on_demand=True, ragged_rows=True)
        self._epoch = datetime(1904, 1, 1) if book.datemode else self._epoch
        for row, cells in enumerate(book.sheet_by_name(name)):
            for column, cell in enumerate(cells):
                if cell.ctype == xlrd.XL_CELL_ERROR:
                    self._rows.setdefault(row, {})[column] = xlrd.error_text_from_code[cell.value]
                elif cell.ctype == xlrd.XL_CELL_DATE and cell.value < 0:
                    self._rows.setdefault(row, {})[column] = cell.value

    def _search_ods(self, archive: zipfile.ZipFile, sheet: str) -> None:
        """Collect the errors in a sheet of an .ods file."""
        row, is_wanted = 0, False
        with archive.open("content.xml") as file:
            for event, element in ElementTree.iterparse(file, ("start", "end")):
                if (event, element.tag) == ("start", f"{_ODS}table"):
                    row, is_wanted = 0, element.get(f"{_ODS}name") == sheet
                elif (event, element.tag) == ("end", f"{_ODS}table-row"):
                    height = int(element.get(f"{_ODS}number-rows-repeated", 1))
                    if is_wanted and (errors := _ods_errors(element)):
                        self._rows |= dict.fromkeys(range(row, row + height), errors)
                    row += height
                    element.clear()


def _ods_errors(row: ElementTree.Element) -> dict[int, str | float]:
    """Return the text of each error cell in a row of an .ods sheet, by column."""
    errors: dict[int, str | float] = {}
    column = 0
    for cell in row:
        width = int(cell.get(f"{_ODS}number-columns-repeated", 1))
        if cell.get(_ODS_KIND) == "error":
            errors |= dict.fromkeys(range(column, column + width), cell.findtext("{*}p", ""))
        column += width
    return errors


def main() -> None:
    """Dump the sheet that the JSON on standard input asks for, under a limit on memory."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        found = dump(**json.load(sys.stdin))
    except MemoryError:
        found = {"fault": "large"}
    except BaseException as error:
        # Rust's panics are no Exception.
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        kind = "disk" if full else type(error).__name__
        kind = "large" if "Cell limit exceeded" in str(error) else kind
        found = {"fault": kind, "reason": str(error)}
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
