"""Cron expressions, for the schedules of pipelines and of declarations.

cronsim finds the times. Dagster runs a declaration's schedule with a parser of its own, so an
expression is first rewritten in the plain forms on which the two agree.
"""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MINUTES, _HOURS, _DAYS = range(60), range(24), range(1, 32)
_MONTHS, _WEEKDAYS = range(1, 13), range(7)
_NAMES = {
    _MONTHS: "jan feb mar apr may jun jul aug sep oct nov dec",
    _WEEKDAYS: "sun mon tue wed thu fri sat",
}
_ITEM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/(0*[1-9][0-9]*))?", re.ASCII)
_NTH_WEEKDAY = re.compile(r"([\w-]+)(#[1-5])|l([0-7])", re.ASCII)
# No zone moves its clocks by more.
_MAX_CLOCK_CHANGE = timedelta(hours=2)


class Cron:
    """The times that five cron fields name. Raises ValueError for other text.

    A day is due if either the day of the month or the day of the week names it. As in Dagster, a
    time that the clocks skip is due at the jump, and one that they repeat is due the second time.
    A schedule of every hour just keeps its pace.
    """

    def __init__(self, text: str) -> None:
        fields = _ALIASES.get(text.strip().lower(), text).lower().split()
        if len(fields) != 5:
            raise ValueError('it must have five fields, as "0 6 * * *" has')
        minute, hour = _spelled(fields[0], _MINUTES), _spelled(fields[1], _HOURS)
        month, self._is_hourly = _spelled(fields[3], _MONTHS), hour == "*"
        every = (f"{minute} {hour} {d} {month} {w}" for d, w in _days(fields[2], fields[4]))
        # Together these expressions name the schedule's times, to Dagster as they do here.
        self.expressions = [expression for expression in every if _ever_comes(expression)]
        if not self.expressions:
            raise ValueError("that day never comes")

    def after(self, moment: datetime, zone: ZoneInfo) -> datetime | None:
        """Find the first time after `moment`, on the wall clock of `zone`. It is given in UTC."""
        return min(self._nearest(moment, zone, backwards=False), default=None)

    def at_or_before(self, moment: datetime, zone: ZoneInfo) -> datetime | None:
        """Find the last time up to `moment`, on the wall clock of `zone`. It is given in UTC."""
        return max(self._nearest(moment, zone, backwards=True), default=None)

    def _nearest(self, moment: datetime, zone: ZoneInfo, backwards: bool) -> Iterable[datetime]:
        """Find some times on one side of `moment`, among which is the nearest."""
        now = moment.astimezone(zone).replace(tzinfo=None)
        # Around a change of the clocks, the wall clock's order is not that of time.
        start = now + _MAX_CLOCK_CHANGE if backwards else now - _MAX_CLOCK_CHANGE
        for expression in self.expressions:
            for wall in _simulate(expression, start, backwards):
                found = [due for due in self._instants(wall, zone) if (due <= moment) == backwards]
                yield from found
                if found and abs(wall - now) > _MAX_CLOCK_CHANGE:
                    break

    def _instants(self, wall: datetime, zone: ZoneInfo) -> list[datetime]:
        """Return the UTC times at which a time on the wall clock is due: none, one or two."""
        first, second = (wall.replace(tzinfo=zone, fold=n).astimezone(UTC) for n in (0, 1))
        if first <= second:
            return [first, second] if self._is_hourly else [second]
        # The clocks skip this time.
        return [] if self._is_hourly else self._instants(wall + timedelta(minutes=1), zone)


def _simulate(expression: str, start: datetime, backwards: bool = False) -> CronSim:
    """Return cronsim's iterator over an expression's times, from `start` on."""
    # The last Friday is L5 to Dagster, and 5L to cronsim.
    return CronSim(re.sub(r"L(\d)", r"\1L", expression), start, reverse=backwards)


def _ever_comes(expression: str) -> bool:
    """Tell whether an expression names any time at all, which February 30 does not."""
    try:
        return next(_simulate(expression, datetime(2000, 1, 1)), None) is not None
    except CronSimError:
        return False


def _days(of_month: str, of_week: str) -> list[tuple[str, str]]:
    """Split the two fields of days into pairs that each narrow only one of them."""
    of_month, of_week = ("*" if field == "?" else field for field in (of_month, of_week))
    plain, pairs = [], []
    for item in of_week.split(","):
        if (nth := _NTH_WEEKDAY.fullmatch(item)) is None:
            plain.append(item)
            continue
        numbers = sorted(_values(nth[1] or nth[3], _WEEKDAYS))
        pairs += [("*", f"{number}{nth[2]}" if nth[2] else f"L{number}") for number in numbers]
    if plain:
        pairs.append(("*", _spelled(",".join(plain), _WEEKDAYS)))
    numbered = [item for item in of_month.split(",") if item != "l"]
    dates = [(_spelled(",".join(numbered), _DAYS), "*")] if numbered else []
    dates += [("L", "*")] if "l" in of_month.split(",") else []
    # A field that is * leaves the choice to the other. So does a full one beside a step.
    if "*" in of_week.split(",") or (("*", "*") in pairs and "*" in of_month):
        return dates
    if "*" in of_month.split(",") or (("*", "*") in dates and "*" in of_week):
        return pairs
    return dates + pairs


def _spelled(field: str, whole: range) -> str:
    """Rewrite a field as *, a step of * or a list of numbers."""
    values = {value for item in field.split(",") for value in _values(item, whole)}
    if len(values) == len(whole):
        return "*"
    return field if re.fullmatch(r"\*/\d+", field) else ",".join(map(str, sorted(values)))


def _values(item: str, whole: range) -> set[int]:
    """List the values of one item of a field. Sunday is 0, also where it is given as 7."""
    low, high = whole[0], 7 if whole == _WEEKDAYS else whole[-1]
    names = dict(zip(_NAMES.get(whole, "").split(), whole, strict=False))

    def number(text: str) -> int:
        value = int(text) if text.isdecimal() else names.get(text, -1)
        if not low <= value <= high:
            raise ValueError(f'"{text}" is not between {low} and {high}')
        return value

    if (found := _ITEM.fullmatch(item)) is None:
        raise ValueError(f'"{item}" is none of 5, 1-5, * and */5')
    first, last, step = found[1], found[2], int(found[3] or 1)
    start = number(first) if first else low
    if last is None:
        stop = start if first and not found[3] else high
    else:
        stop = high if (last, whole) == ("l", _DAYS) else number(last)
    if start <= stop:
        return {low + (value - low) % len(whole) for value in range(start, stop + 1, step)}
    # The range wraps around, as 22-2 does. Dagster goes on one later where a step passes over the
    # start.
    passed = (start - whole.stop) % step
    return {*range(start, whole.stop, step), *range(low + passed + bool(passed), stop + 1, step)}
