"""Resolving a revision, such as `sales@v1` or `sales@fixes~2`, to a snapshot."""

import re
import warnings
from datetime import UTC, date, datetime, time, timedelta
from inspect import currentframe
from itertools import islice, takewhile
from traceback import walk_stack

from odvs.errors import InputError, NotFoundError, RetirementWarning
from odvs.names import counted, listed, quoted, suggestion
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.main_log import main_at
from odvs.storage.metadata.table import MAIN, PIN, Snapshot, Table

_STEPS_BACK = re.compile(r"(?:~\d{0,9})*")
_NUMBER = re.compile(r"-?[0-9]+")
# Longer than a version that is a year or a date, such as 20240131, which may be mistyped.
_MIN_PREFIX_DIGITS = 9


def resolve(catalog: TableCatalog, revision: str) -> Snapshot:
    """Find the snapshot that a revision such as `sales@v1` names."""
    return resolve_in(*split_revision(catalog, revision))


def split_revision(catalog: TableCatalog, revision: str) -> tuple[Table, str]:
    """Split a revision into its dataset's table and the text after the @, by default `HEAD`."""
    if not isinstance(revision, str):
        raise InputError(f"{revision!r} is not a revision.", 'Give text, such as "orders@v1".')
    dataset, at, expression = revision.rpartition("@")
    if not at:
        return catalog.load(revision), "HEAD"
    # A dataset's own name may hold an @.
    table = catalog.find(dataset) if dataset.strip() else None
    if table is None and (whole := catalog.find(revision)):
        return whole, "HEAD"
    return table or catalog.load(dataset), expression


def target_branch(catalog: TableCatalog, dataset: str, branch: str | None) -> str:
    """Choose the branch to commit to, given after an @ in `dataset` or as `branch`."""
    named = None if catalog.find(dataset) else dataset.rpartition("@")[2]
    if named and branch and named != branch:
        raise InputError(f"Both {quoted(named)} and {quoted(branch)} are given as the branch.")
    return named or branch or MAIN


def resolve_in(table: Table, expression: str) -> Snapshot:
    """Find a table's snapshot from the part of a revision after the @, such as `fixes~2`."""
    name, tilde, rest = expression.partition("~")
    if not name or not _STEPS_BACK.fullmatch(tilde + rest):
        raise InputError(
            f"{quoted(expression)} is not a revision.",
            "After @ comes a version, branch, snapshot id, HEAD, time or range such as 1.x, "
            "and then perhaps ~N.",
        )
    steps = sum(int(number or 1) for number in (tilde + rest).split("~")[1:])
    line = list(islice(_resolve_name(table, name).ancestry(), steps + 1))
    if len(line) <= steps:
        raise NotFoundError(
            f"{quoted(name)} of {quoted(table.display_name)} has only "
            f"{counted(len(line) - 1, 'commit')} before it.",
            f"odvs log {table.name} lists them.",
        )
    return line[steps]


def resolve_for_reading(catalog: TableCatalog, revision: str) -> Snapshot:
    """Resolve a revision in order to read its rows, as `readable_in` does."""
    return readable_in(*split_revision(catalog, revision))


def readable_in(table: Table, expression: str) -> Snapshot:
    """Resolve the part of a revision after the @, in order to read its rows.

    A branch has the columns that its next commit starts from, which another engine may have
    altered.
    """
    snapshot, name = resolve_in(table, expression), MAIN if expression == "HEAD" else expression
    schema = Head.of_branch(table, name).schema if name in table.branches else None
    return snapshot if schema is None else snapshot.in_schema(schema)


def unexpired(table: Table, snapshot_id: int, called: str | None = None) -> Snapshot:
    """Return a table's snapshot by its id, or raise NotFoundError if it has expired.

    `called` is what the message calls it.
    """
    snapshot = table.snapshots.get(snapshot_id)
    if snapshot is None or snapshot.expired:
        raise NotFoundError(
            f"{called or f'Snapshot {snapshot_id}'} has expired: odvs gc found that no version, "
            f"branch or pin of {quoted(table.display_name)} needed it.",
            f"odvs log {table.name} lists the commits that are left.",
        )
    return snapshot


def range_major(text: str) -> int | None:
    """Return the major number of a schema range, such as the 1 of `1.x`, or else None."""
    found = re.fullmatch(r"([0-9]{1,9})\.x", text)
    return int(found[1]) if found else None


def newest_of_major(table: Table, major: int) -> Snapshot | None:
    """Find the newest commit whose schema version has this major number.

    The branch that keeps that major is searched first, if there is one, and then main.
    """
    kept = table.kept_majors.get(major)
    branches = [kept.branch, MAIN] if kept else [MAIN]
    tips = (table.snapshots[table.branches[name]] for name in branches if name in table.branches)
    line = (snapshot for tip in tips for snapshot in tip.ancestry())
    return next((s for s in line if re.fullmatch(rf"{major}\.[0-9]+", s.schema_version)), None)


def branch_in(table: Table, revision: str) -> str:
    """Return the branch that a revision names, as `fixes` in `sales@fixes~2`, or else `main`."""
    name = revision.rpartition("@")[2].partition("~")[0] if "@" in revision else MAIN
    return name if name in table.branches else MAIN


def with_full_id(table: Table, expression: str) -> str:
    """Spell out a prefix of a snapshot id in the part of a revision after the @, to store it.

    A later commit could make the prefix ambiguous. Any other expression is returned as it is.
    """
    name, tilde, rest = expression.partition("~")
    number = None if table.ref(name) else _snapshot_id(table, name)
    return expression if number is None else f"{number}{tilde}{rest}"


def short_name(snapshot: Snapshot) -> str:
    """Name a snapshot for a message: by its first version, or else by its id."""
    return next(iter(snapshot.versions), str(snapshot.id))


def _warn_of_retirement(text: str) -> None:
    """Issue a RetirementWarning at the line of the user's code that called ODVS.

    Python shows a warning once for each place, so a line of ODVS would show it only once in all.
    """
    inner = ("odvs.", "contextlib")
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    depth = len(list(takewhile(lambda module: module.startswith(inner), modules)))
    warnings.warn(text, RetirementWarning, stacklevel=depth + 1)


def _ids_starting_with(table: Table, digits: str) -> list[int]:
    return sorted(number for number in table.snapshots if str(number).startswith(digits))


def _snapshot_id(table: Table, name: str) -> int | None:
    """Find the snapshot id that a name spells, in full or by its first digits.

    Raises InputError if it could mean more than one thing.
    """
    if not _NUMBER.fullmatch(name):
        return None
    if len(name) <= len(str(-(2**63))) and int(name) in table.snapshots:
        return int(name)
    found = _ids_starting_with(table, name)
    if found and _parse_time(name):
        raise InputError(
            f"{quoted(name)} is a date, and also the start of snapshot id {listed(found)}.",
            "Write the date with hyphens, or give more digits of the id.",
        )
    if len(name.lstrip("-")) < _MIN_PREFIX_DIGITS:
        return None
    if len(found) > 1:
        raise InputError(
            f"{quoted(name)} is the start of {len(found)} snapshot ids of "
            f"{quoted(table.display_name)}: {listed(found)}.",
            "Give more digits.",
        )
    return found[0] if found else None


def _resolve_name(table: Table, name: str) -> Snapshot:
    """Find the snapshot that a branch, version, snapshot id, schema range or time names.

    A name wins over an id, a range or a time.
    """
    if snapshot := table.ref(MAIN if name == "HEAD" else name):
        return snapshot
    if (number := _snapshot_id(table, name)) is not None:
        return unexpired(table, number)
    dataset, head = quoted(table.display_name), table.ref(MAIN)
    if head is None:
        raise NotFoundError(f"Dataset {dataset} has no commit on main.", _no_main_remedy(table))
    if (major := range_major(name)) is not None:
        if snapshot := newest_of_major(table, major):
            if kept := table.kept_majors.get(major):
                _warn_of_retirement(kept.warning(table.name))
            return snapshot
        raise NotFoundError(
            f"No commit of {dataset} on main has schema {name}.",
            f"The head has schema {head.schema_version}.",
        )
    if (moment := _parse_time(name)) is not None:
        if (number := main_at(table, moment)) is not None:
            return unexpired(table, number, f"The commit that main had at {name}")
        first = min(s.time for s in table.snapshots.values() if not s.expired)
        raise NotFoundError(
            f"Dataset {dataset} had no commit yet at {name}.",
            f"Its first is from {first.isoformat(timespec='seconds')}.",
        )
    newest_first = sorted(table.tags, key=lambda tag: table.snapshots[table.tags[tag]].time)[::-1]
    names = [*table.branches, *newest_first]
    remedy = f"{suggestion(name, names)}It has {listed(names)}."
    if len(name) > len("2024") and _ids_starting_with(table, name):
        remedy += f" Of a snapshot id, give at least {_MIN_PREFIX_DIGITS} digits."
    raise NotFoundError(
        f"Dataset {dataset} has no version, branch or snapshot {quoted(name)}.", remedy
    )


def _no_main_remedy(table: Table) -> str:
    """Advise how to read a dataset that has no `main`, because it was only synced or fetched."""
    pull = f"odvs pull {table.name} brings main from a remote."
    if not any(name.startswith(PIN) for name in table.holds):
        return pull if table.holds else ""
    return (
        f"To read its pinned snapshot, pass --lock, as in odvs export {table.name} --lock "
        f'odvs.lock, or use odvs.open(lock="odvs.lock"). {pull}'
    )


def _parse_time(text: str) -> datetime | None:
    """Parse an ISO date or time, by default in UTC, or return None for other text.

    The result is the last instant of the day or second given, so that a time from the log finds its
    commit.
    """
    # Python would read many a mistyped snapshot id as a date, any digit and a time of day.
    if _NUMBER.fullmatch(text) and len(text) >= _MIN_PREFIX_DIGITS:
        return None
    try:
        moment = datetime.fromisoformat(text)
        if len(text) <= len("2024-01-31"):
            moment = datetime.combine(date.fromisoformat(text), time.max)
        elif not re.search(r"\d[.,]\d", text):
            moment += timedelta(microseconds=999_999)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
