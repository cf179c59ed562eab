"""Which commit `main` had at each time, alike in all stores that share a remote.

Iceberg's own log has the time of a pull, not of the commits that it brought. So a remote keeps a
log too, which each push continues, and a store goes by that as far as its `main` has followed.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from itertools import takewhile

from pydantic import TypeAdapter, ValidationError

from odvs.errors import StorageError
from odvs.storage.metadata.ancestry import closure
from odvs.storage.metadata.commit_metadata import imported_time
from odvs.storage.metadata.table import MAIN, REMOTE_BRANCH, TIME_KEY, Table, time_from_milliseconds

# The snapshot that main moved to, by the time in milliseconds, oldest first.
MainLog = dict[int, int]

# Begins the table property that holds a remote's log, and ends in the remote's name.
_PROPERTY = "odvs.main-log."
_LOG = TypeAdapter(MainLog)


def main_at(table: Table, moment: datetime) -> int | None:
    """Return the snapshot id that `main` pointed to at a time, or None if it had none yet.

    The snapshot itself may be gone.
    """
    moves = reversed(main_log(table).items())
    return next((number for at, number in moves if time_from_milliseconds(at) <= moment), None)


def main_log(table: Table) -> MainLog:
    """Return the commit that `main` moved to at each time, in milliseconds.

    It is the log of the remote that `main` has followed last, and then the store's own moves.
    """
    own, graph = _own_log(table), table.expiry.graph
    reached = set(closure(graph.keys() & own.values(), lambda number: graph[number].parents))
    followed: MainLog = {}
    for log in _remote_logs(table):
        ends = [at for at, number in log.items() if number in reached]
        if ends and ends[-1] > max(followed, default=0):
            followed = {at: number for at, number in log.items() if at <= ends[-1]}
    return extend_log(followed, own, table)


def extend_log(log: Mapping[int, int], own: Mapping[int, int], table: Table) -> MainLog:
    """Continue `log` with the moves of `own`, from the first that includes its last commit.

    Moves on a line that had diverged from `log` are left out, so its past never changes.
    """
    if not log:
        return dict(own)
    latest, last = max(log.items())
    children = defaultdict(list)
    for number, links in table.expiry.graph.items():
        for parent in links.parents:
            children[parent].append(number)
    later, known = set(closure([last], children.__getitem__)), set(log.values())
    arrival = latest
    if (stored := table.snapshots.get(last)) is not None:
        arrival = imported_time(stored.raw_summary) or stored.raw.timestamp_ms

    def comes_before(move: tuple[int, int]) -> bool:
        """Tell whether a move of `own` came before main had the last commit of `log`."""
        at, number = move
        if number in table.snapshots or number == last:
            return number not in later
        # gc has removed it, so only its time tells.
        return number in known or at < arrival

    moves, found = list(own.items()), dict(log)
    start = len(list(takewhile(comes_before, moves)))
    for at, number in moves[start:] or moves[-1:]:
        if number != found[latest]:
            # Two machines' clocks may differ.
            latest = max(at, latest + 1)
            found[latest] = number
    return found


def log_property(remote: str, log: MainLog) -> dict[str, str]:
    """Build the table property that stores a remote's log of `main`, unless that is empty."""
    return {_PROPERTY + remote: _LOG.dump_json(log).decode()} if log else {}


def _remote_logs(table: Table) -> list[MainLog]:
    """Parse each remote's log of `main` from the table's properties."""
    texts = (t for name, t in sorted(table.raw.properties.items()) if name.startswith(_PROPERTY))
    try:
        return [dict(sorted(_LOG.validate_json(text).items())) for text in texts]
    except ValidationError:
        raise StorageError(
            f"A table property {_PROPERTY}REMOTE of dataset {table.name} is damaged.",
            "Fetch the dataset, which writes it again.",
        ) from None


def _own_log(table: Table) -> MainLog:
    """Return this store's log of `main`, with each pulled commit at the time it was made.

    That is the best guess where the remote kept no log, as in remote format 1.
    """
    graph, moves = table.expiry.graph, table.expiry.main_log
    tips = [
        number
        for name, number in table.holds.items()
        if name.startswith(REMOTE_BRANCH) and name.partition("/")[2] == MAIN
    ]
    cloned = graph.keys() & list(moves.values())[:1]
    pulled = set(closure([*tips, *cloned], lambda number: graph[number].parents))
    found: MainLog = {}
    latest, before = 0, None
    for at, number in moves.items():
        steps = [(at, number)]
        if number in pulled and TIME_KEY in table.snapshots[number].raw_summary:
            line = []
            for commit in table.snapshots[number].ancestry():
                if commit.id == before:
                    break
                line.append((round(commit.time.timestamp() * 1000), commit.id))
            else:
                # It came by a merge, whose first parents this main never had.
                line = line if before is None else line[:1]
            steps = line[::-1]
        for time, commit_id in steps:
            latest = max(time, latest + 1)
            found[latest] = commit_id
        before = number
    return found
