"""The time that a commit of an imported history is given, in place of the present."""

import re
from datetime import UTC, date, datetime, timedelta

from odvs.errors import InputError, RejectedError
from odvs.names import quoted
from odvs.storage.metadata.table import Snapshot

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# Python also reads digits alone as a date, and an offset right after a date as the time of day.
_ISO = re.compile(r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.,]*)?)(?:(?<=.{16}) ?(Z|[-+][\d:]+))?")


def parse_commit_time(given: object) -> datetime:
    """Read `--committed-at`, by default in UTC, and refuse a time that no commit can have."""
    text = given.isoformat() if isinstance(given, date) else str(given).strip()
    try:
        found = _ISO.fullmatch(text)
        moment = datetime.fromisoformat("".join(found.groups("")) if found else "")
    except ValueError:
        raise InputError(
            f"--committed-at {quoted(text)} is not a date or time in ISO format.",
            "Write it as 2019-03-01, 2019-03-01T14:30:00 or 2019-03-01T14:30:00+01:00.",
        ) from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment < _EPOCH:
        raise InputError(
            f"--committed-at {quoted(text)} is before 1970, where the times of commits begin.",
            "Put the date into the version's name or the message.",
        )
    if moment > (now := datetime.now(UTC)):
        raise InputError(
            f"--committed-at {quoted(text)} is in the future.",
            f"It is now {now.isoformat(timespec='seconds')}. A time without an offset is in UTC.",
        )
    return moment


def milliseconds_after(parent: Snapshot | None, moment: datetime) -> int:
    """Return the time to store for a commit made at `moment`, unless that is before its parent's.

    Within the parent's second it is moved to just after the parent, so that times order commits.
    """
    if parent is not None:
        if moment < parent.time.replace(microsecond=0):
            raise RejectedError(
                f"--committed-at {moment.astimezone(UTC).isoformat(timespec='seconds')} is before "
                f"the commit that this one follows, {parent.id} of "
                f"{parent.time.isoformat(timespec='seconds')}.",
                "Import a history oldest first, into a dataset that has no later commit.",
            )
        moment = max(moment, parent.time + _MILLISECOND)
    return (moment - _EPOCH) // _MILLISECOND
