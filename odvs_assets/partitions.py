"""Partitions by time: from keys to windows, and from times to keys."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

import dagster as dg

from odvs.orchestration import Window, shift_window
from odvs_assets.declarations.parts import Windows

_KINDS = {
    "hourly": ("hour", "0 * * * *", "%Y-%m-%d-%H:%M"),
    "daily": ("day", "0 0 * * *", "%Y-%m-%d"),
    "monthly": ("month", "0 0 1 * *", "%Y-%m-%d"),
}


class WindowCalendar:
    """A dataset's time windows, and the partition keys that name them.

    Times without a zone are those of the wall clock in the declared zone.
    """

    def __init__(self, windows: Windows) -> None:
        self.windows = windows
        self._zone = ZoneInfo(windows.timezone)
        self._unit, self._cron, self._form = _KINDS[windows.type]

    @cached_property
    def partitions_def(self) -> dg.TimeWindowPartitionsDefinition:
        """The windows as Dagster's partitions."""
        windows = self.windows
        return dg.TimeWindowPartitionsDefinition(
            start=windows.start,
            end=windows.end,
            cron_schedule=self._cron,
            fmt=self._form,
            timezone=windows.timezone,
            # The window under way is a partition too, since its files may come at any time.
            end_offset=1,
        )

    def window(self, key: str, column: str | None = None, lookback: int = 0) -> Window:
        """Return the window that a key names, extended back by `lookback` earlier windows."""
        start = datetime.strptime(key, self._form)
        ends = (self._step(start, steps).replace(tzinfo=self._zone) for steps in (-lookback, 1))
        return Window(column or self.windows.column, *ends)

    def key_of(self, moment: datetime, later: int = 0) -> str | None:
        """Find the key of the window that holds a time, or of the one `later` windows on.

        None if that window has not begun, or lies outside the declared ones.
        """
        windows = self.windows
        try:
            local = moment.astimezone(self._zone) if moment.tzinfo else moment
            start = self._step(windows.floor(local), later)
        except (OverflowError, ValueError):
            return None
        begun = start <= datetime.now(self._zone).replace(tzinfo=None)
        declared = windows.start <= start < (windows.end or datetime.max)
        return start.strftime(self._form) if begun and declared else None

    def key_for(self, window: Window) -> str | None:
        """Find the partition that has exactly this window's ends, if any has."""
        key = self.key_of(window.start)
        own = self.window(key) if key else None
        return key if own and _instants(own) == _instants(window) else None

    def keys_of(self, times: Iterable[datetime], lookback: int = 0) -> set[str]:
        """Find the partitions that read any of these times, if each looks back so many windows."""
        keys = {self.key_of(moment, later) for moment in times for later in range(lookback + 1)}
        return {key for key in keys if key is not None}

    @property
    def first_key(self) -> str:
        """The key of the first partition."""
        return self.windows.start.strftime(self._form)

    @property
    def extent(self) -> str:
        """A text that changes when another window begins, or the declared windows change."""
        now = self.windows.floor(datetime.now(self._zone))
        return f"{self.windows.model_dump_json()} {min(now, self.windows.end or now)}"

    def has(self, key: str) -> bool:
        """Tell whether a key names a declared window that has begun."""
        try:
            return self.key_of(datetime.strptime(key, self._form)) == key
        except ValueError:
            return False

    def _step(self, start: datetime, steps: int) -> datetime:
        """Move a window's start by a number of windows."""
        return shift_window(start.replace(tzinfo=self._zone), self._unit, steps).replace(
            tzinfo=None
        )


def _instants(window: Window) -> tuple[float, float]:
    """Return a window's ends as seconds since the epoch, for comparing."""
    # Python holds a time that the clocks skip or repeat unequal to any of another zone.
    return window.start.timestamp(), window.end.timestamp()
