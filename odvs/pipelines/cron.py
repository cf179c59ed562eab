"""The times that a cron expression names."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_ITEM = re.compile(r"(?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/([1-9][0-9]?))?", re.ASCII)
# 29 February can be eight years away.
_DAYS_SEARCHED = 8 * 366


class Cron:
    """Five fields, on the wall clock of `zone`. Raises ValueError for other text.

    A time that the clocks skip is due after the jump, and one that they repeat is due once.
    """

    def __init__(self, text: str, zone: ZoneInfo) -> None:
        fields = _ALIASES.get(text.strip(), text).lower().split()
        if len(fields) != 5:
            raise ValueError('it must have five fields, as "0 6 * * *" has')
        minutes, hours = _values(fields[0], 0, 59), _values(fields[1], 0, 23)
        self._times = [time(hour, minute) for hour in hours for minute in minutes]
        self._days, self._months = _values(fields[2], 1, 31), _values(fields[3], 1, 12, _MONTHS)
        self._weekdays = {day % 7 for day in _values(fields[4], 0, 7, _WEEKDAYS)}
        # Cron's own rule: where both kinds of day are narrowed, either will do.
        self._either = not (fields[2].startswith("*") or fields[4].startswith("*"))
        self._zone = zone

    def after(self, moment: datetime) -> datetime | None:
        return next((due for due in self._around(moment, 1) if due > moment), None)

    def at_or_before(self, moment: datetime) -> datetime | None:
        return next((due for due in self._around(moment, -1) if due <= moment), None)

    def _around(self, moment: datetime, direction: int) -> Iterator[datetime]:
        first = moment.astimezone(self._zone).date()
        for number in range(_DAYS_SEARCHED):
            if self._has(day := first + timedelta(days=direction * number)):
                times = (datetime.combine(day, at, self._zone) for at in self._times)
                yield from sorted({due.astimezone(UTC) for due in times}, reverse=direction < 0)

    def _has(self, day: date) -> bool:
        matches = (day.day in self._days, day.isoweekday() % 7 in self._weekdays)
        return day.month in self._months and (any(matches) if self._either else all(matches))


def _values(field: str, low: int, high: int, names: tuple[str, ...] = ()) -> set[int]:
    def number(text: str) -> int:
        value = int(text) if text.isdecimal() else names.index(text) + low if text in names else -1
        if not low <= value <= high:
            raise ValueError(f'"{text}" is not between {low} and {high}')
        return value

    values: set[int] = set()
    for item in field.split(","):
        if (found := _ITEM.fullmatch(item)) is None:
            raise ValueError(f'"{item}" is none of 5, 1-5, * and */5')
        first, last, step = found.groups()
        start = number(first) if first else low
        stop = number(last) if last else start if first and not step else high
        stop = high if last == "sun" and start else stop
        if start > stop:
            raise ValueError(f'"{item}" ends before it starts')
        values.update(range(start, stop + 1, int(step or 1)))
    return values
