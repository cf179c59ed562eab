"""Which schema changes a branch allows, who uses the affected columns, and the next number."""

from collections.abc import Sequence

from odvs.backend import Backend
from odvs.contracts.constraints import referrers_of
from odvs.errors import RejectedError, StorageError
from odvs.names import listed, quoted
from odvs.provenance import SchemaChange
from odvs.registry.usage import read_uses
from odvs.schema.evolution import BREAKING, next_schema_version, pair_columns, refuse_breaking
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.kept_majors import KeptMajorProperty, major_of
from odvs.storage.metadata.table import MAIN, PIN, Table

_MAX_NAMED = 20


def check_schema_changes(
    backend: Backend,
    head: Head,
    branch: str | None,
    changes: Sequence[SchemaChange],
    allow_breaking: bool,
) -> None:
    """Raise RejectedError for a breaking schema change that is not allowed.

    The message names the pipelines and pins that use the columns. `allow_breaking` does not
    override a foreign key to them, nor a branch that keeps an old major schema version.
    """
    _kept_major(head, branch, changes)
    if not allow_breaking and head.table and (broken := _broken_columns(changes)):
        users = [*_pipelines(backend, head.table, broken), *_pins(head, head.table, broken)]
        if len(users) > _MAX_NAMED:
            users[_MAX_NAMED:] = [f"and {len(users) - _MAX_NAMED:,} more"]
        refuse_breaking(changes, users)
    if not allow_breaking:
        _refuse_reviving(head, changes)
    if head.table and branch == MAIN:
        _refuse_referenced(backend, head.table, changes)


def schema_version_on(head: Head, branch: str | None, changes: Sequence[SchemaChange]) -> str:
    """Work out the schema version of a commit that makes these changes and moves `branch`.

    Main, and a branch that keeps an old major version, assign numbers. Any other branch, or None,
    marks a change as a draft.
    """
    numbered = branch == MAIN or _kept_major(head, branch, changes) is not None
    return next_schema_version(head.schema_version, changes, numbered)


def _kept_major(
    head: Head, branch: str | None, changes: Sequence[SchemaChange]
) -> KeptMajorProperty | None:
    """Return the old major schema version that the branch keeps, or None if it keeps none.

    Raises RejectedError if that version is retired, or if the head or these changes leave it.
    """
    if head.table is None or (kept := head.table.kept_on(branch)) is None:
        return None
    keeps = f"Branch {quoted(branch)} keeps schema {kept.major}.x"
    command = f"odvs registry major --dataset {head.table.name}@{kept.major}.x"
    if kept.ended:
        raise RejectedError(
            f"{keeps}, which was retired on {kept.retires}.",
            f"Commit to main, or take it up again with {command} --retires DATE.",
        )
    if major_of(head.schema_version or "1.0") != kept.major:
        raise RejectedError(
            f"{keeps}, but another engine has taken it to {head.schema_version}.",
            f"Go on from its last {kept.major}.x commit with {command} --branch NEW.",
        )
    if breaking := [change for change in changes if change.change in BREAKING]:
        raise RejectedError(
            f"{keeps}, and this commit would break it:\n" + "\n".join(f"  {c}" for c in breaking),
            "Deliver the old columns to this branch, and the new ones to main.",
        )
    return kept


def _refuse_reviving(head: Head, changes: Sequence[SchemaChange]) -> None:
    """Refuse to add a column that another engine has dropped since the head's commit.

    An export from before the drop would bring its values back.
    """
    left = {column.field_id for column in head.columns}
    fields = head.snapshot.schema.fields if head.snapshot else ()
    dropped = {field.name for field in fields if field.field_id not in left}
    if back := [c.column for c in changes if c.change == "added" and c.column in dropped]:
        raise RejectedError(
            f"Another engine has dropped {listed(filter(None, back))} from the table, and this "
            "commit would undo that.",
            "Leave it out of the source, or pass --allow-breaking if you mean it.",
        )


def _broken_columns(changes: Sequence[SchemaChange]) -> list[str]:
    """List the columns with a breaking change, by the old names that their readers know."""
    renamed = {c.column: c.old for c in changes if c.change == "renamed"}
    names = (renamed.get(c.column, c.column) for c in changes if c.change in BREAKING)
    return [name for name in dict.fromkeys(names) if name is not None]


def _refuse_referenced(backend: Backend, table: Table, changes: Sequence[SchemaChange]) -> None:
    """Refuse to drop or rename a column that another dataset's foreign key refers to.

    Without its columns, a foreign key would refuse every commit of the dataset that has it.
    """
    lost = _broken_columns([c for c in changes if c.change in ("dropped", "renamed")])
    for referrer in referrers_of(backend, table.name, table) if lost else ():
        if needed := [name for name in referrer.key.references if name in lost]:
            raise RejectedError(
                f"A foreign key of {quoted(referrer.table.name)} needs {listed(needed)}.",
                f"Nothing was changed. Remove it first: {referrer.removal}.",
            )


def _pipelines(backend: Backend, table: Table, broken: Sequence[str]) -> list[str]:
    """Describe the pipelines that read one of the `broken` columns, a line for each."""
    try:
        uses = read_uses(backend.settings, table.name)
    except StorageError:
        return ["pipelines unknown: the registry is out of reach"]
    # One pipeline may be known from its declaration and from its commits.
    hit: dict[tuple[str, str | None], set[str]] = {}
    for use in uses:
        read = {name.lower() for name in (broken if use.columns is None else use.columns)}
        if use.role == "read" and (names := {name for name in broken if name.lower() in read}):
            hit.setdefault((use.pipeline, use.revision), set()).update(names)
    return [
        f"pipeline {quoted(pipeline)} reads {listed(sorted(names))}"
        + (f" at {quoted(revision)}" if revision else "")
        for (pipeline, revision), names in hit.items()
    ]


def _pins(head: Head, table: Table, broken: Sequence[str]) -> list[str]:
    """Describe the pins whose commit has one of the `broken` columns, a line for each."""
    lines = []
    for hold, number in sorted(table.holds.items()):
        if hold.startswith(PIN):
            pinned = table.snapshots[number]
            pairs = pair_columns(pinned.columns, head.columns)
            if names := [then.name for then, now in pairs if now.name in broken]:
                version = quoted(next(iter(pinned.versions), number))
                project = hold.removeprefix(PIN).rpartition("@")[0]
                lines.append(f"pin {quoted(project)} holds {listed(names)} at {version}")
    return lines
