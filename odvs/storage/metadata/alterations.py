"""What other engines have done to a table's schema, told apart from what ODVS's commits did.

Another engine alters the table and not a branch, and makes no snapshot for it. Its snapshots have
the table's schema on every branch. So its alterations belong to no commit, and hold everywhere.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile

from pyiceberg.schema import Schema, index_by_id
from pyiceberg.types import NestedField, StructType

from odvs.errors import RejectedError
from odvs.names import listed
from odvs.storage.metadata.kept_majors import DRAFT
from odvs.storage.metadata.table import MAIN, Snapshot, Table

# The schema before an alteration, and after it.
Alteration = tuple[Schema, Schema]

_RESTORING_ACTIONS = ("restore", "undo", "redo")


def whole_schema(snapshot: Snapshot) -> Schema:
    """Return a snapshot's schema, with the changes that only its branch has made.

    Another engine's snapshot has the table's schema, which leaves those out.
    """
    if snapshot.summary is not None:
        return snapshot.schema
    table, line = snapshot.table, snapshot.ancestry()
    if (last := next((made for made in line if made.summary), None)) is None:
        own = _expired_branch_schema(snapshot)
        return (
            _apply_alteration(table, own, (Schema(), snapshot.schema)) if own else snapshot.schema
        )
    if not _is_draft(last):
        return snapshot.schema
    start = next((made.schema for made in line if not _is_draft(made)), Schema())
    return _apply_alteration(table, last.schema, (start, snapshot.schema))


def schema_before(commit: Snapshot, parent: Snapshot) -> Schema:
    """Return the schema that a commit started from: its parent's, as other engines altered it."""
    table, unaltered = commit.table, whole_schema(parent)
    if commit.summary is None:
        return whole_schema(commit)
    if unaltered == commit.schema or (commit.parent_expired and not table.is_foreign):
        return unaltered
    if commit.commit_metadata is None:
        return commit.schema if table.is_foreign else unaltered
    changes = commit.commit_metadata.provenance.get("schema_changes", [])
    # A restored column may have another field id than the one of its name that it replaces.
    by_id = commit.summary.action not in _RESTORING_ACTIONS
    known = (unaltered, commit.schema, *reversed(table.raw.metadata.schemas))
    return next((s for s in known if _changes_explain(s, changes, commit.schema, by_id)), unaltered)


def branch_schema(tip: Snapshot) -> Schema:
    """Return the schema in which a branch continues: its tip's, with later alterations."""
    table, schema = tip.table, whole_schema(tip)
    if (main := table.ref(MAIN)) is None:
        return schema
    current = table.raw.schema()
    if alterations := list(_alterations_since(tip, main, current)):
        # What the branch once had and now lacks, it has dropped itself.
        dropped = _past_field_ids(tip) - index_by_id(schema).keys()
        for alteration in alterations:
            schema = _apply_alteration(table, schema, alteration, index_by_id(current), dropped)
    return _without_withdrawn(tip, schema)


def merged_schema(snapshot: Snapshot) -> Schema:
    """Return the schema in which a snapshot is read as one side of a merge.

    Columns that another engine added to the table, and has since dropped, are left out.
    """
    return _without_withdrawn(snapshot, whole_schema(snapshot))


def restored_schema(old: Snapshot, tip: Snapshot, now: Schema, revive: bool) -> Schema:
    """Return the schema of `old`, with other engines' alterations on the way to `tip`.

    `now` is the present schema of the tip's branch. With `revive`, dropped fields are kept.
    """
    schema = whole_schema(old)
    kept = index_by_id(schema if revive else now)
    for alteration in _alterations_since(old, tip, now):
        schema = _apply_alteration(old.table, schema, alteration, kept)
    return schema


def free_fields(tip: Snapshot) -> list[NestedField]:
    """List the table's columns that a branch never had, whose field ids it can therefore take.

    The branch's rows are null there. Other engines would not find a new column's values under an id
    of the branch's own.
    """
    table = tip.table
    *_, oldest = tip.ancestry()
    # An expired commit may have dropped the column, and its values are then still in the files.
    unknown = oldest.summary is not None and oldest.raw.sequence_number != 1
    if unknown or not (
        table.is_foreign or any(s.summary is None for s in table.snapshots.values())
    ):
        return []
    had = _past_field_ids(tip)
    return [
        field
        for field in table.raw.schema().fields
        if field.field_id not in had and field.initial_default is None
    ]


def refuse_split_columns(tip: Snapshot) -> None:
    """Refuse a branch on which another engine has written a column under a second field id."""
    table, main = tip.table, tip.table.ref(MAIN)
    if tip.summary is not None or main is None:
        return
    on_main = main.reachable()
    retyped = {column.field_id for column in main.columns if column.origin != column.field_id}
    for made, parent in pairwise(tip.ancestry()):
        if made.summary is not None or made.id in on_main:
            return
        own = {field.name: field.field_id for field in whole_schema(parent).fields}
        kept = index_by_id(whole_schema(made))
        split = [
            field.name
            for field in made.schema.fields
            if own.get(field.name, field.field_id) not in index_by_id(made.schema)
            if own[field.name] in kept or field.field_id in retyped
        ]
        if split:
            raise RejectedError(
                f"The branch stores {listed(split)} under another field id than the table does. "
                f"Another engine wrote snapshot {made.id} with the table's, so the values are in "
                "two columns of one name.",
                "Nothing was committed. Export that engine's rows from the branch, run odvs "
                f"restore {table.name}@{parent.id} with its --branch, and ingest them there.",
            )


def _is_draft(snapshot: Snapshot) -> bool:
    """Tell whether ODVS made the snapshot with a schema that is its branch's alone."""
    return snapshot.summary is not None and snapshot.summary.schema_version.endswith(DRAFT)


def _past_field_ids(tip: Snapshot) -> set[int]:
    """Collect the field ids in the schemas of a snapshot and of all its ancestors."""
    made = (tip.table.snapshots[number] for number in tip.reachable())
    schemas = [snapshot.schema for snapshot in {s.raw.schema_id: s for s in made}.values()]
    return {number for schema in (*schemas, whole_schema(tip)) for number in index_by_id(schema)}


def _expired_branch_schema(snapshot: Snapshot) -> Schema | None:
    """Find the schema of the expired commit that a snapshot inherits from, unless main had it."""
    table, source_id = snapshot.table, next(snapshot.config_sources(), None)
    main, metadata = table.ref(MAIN), snapshot.nearest_commit_metadata
    if metadata is None or main is None or source_id in set(main.config_sources()):
        return None
    if any(entry.snapshot_id == source_id and entry.branch == MAIN for entry in table.inherited):
        return None
    columns = [(column.field_id, column.name) for column in metadata.columns]
    schemas = reversed(table.raw.metadata.schemas)
    return next((s for s in schemas if [(f.field_id, f.name) for f in s.fields] == columns), None)


def _commits_not_in(tip: Snapshot, other: Snapshot) -> list[Snapshot]:
    """List `tip` and its first parents as far as `other` lacks them, oldest first."""
    shared = other.reachable()
    return list(takewhile(lambda made: made.id not in shared, tip.ancestry()))[::-1]


def _alterations_along(line: Sequence[Snapshot]) -> Iterator[Alteration]:
    """Yield the alteration that came before each commit whose schema is not its parent's."""
    for made in line:
        if (parent := made.parent) is not None and parent.raw.schema_id != made.raw.schema_id:
            yield whole_schema(parent), schema_before(made, parent)


def _alterations_since(old: Snapshot, tip: Snapshot, now: Schema) -> Iterator[Alteration]:
    """Yield the alterations that reached the branch of `tip` after it parted from `old`."""
    line = _commits_not_in(tip, old)
    if line and line[0].parent is None and (tip.table.is_foreign or line[0].summary is None):
        # The commits in between have expired, so only added columns can be detected.
        yield Schema(), line[0].schema
    steps = (*_alterations_along(line), (whole_schema(tip), now))
    yield from (step for step in steps if step[0] != step[1])


def _without_withdrawn(tip: Snapshot, schema: Schema) -> Schema:
    """Leave out the columns that the branch had from the table, and that the table has lost."""
    table = tip.table
    if (main := table.ref(MAIN)) is None:
        return schema
    given = {
        number
        for before, after in _alterations_along(_commits_not_in(tip, main))
        for number in index_by_id(after).keys() - index_by_id(before).keys()
    }
    if not given:
        return schema
    left = {n for c in main.columns_in(table.raw.schema()) for n in (c.field_id, c.origin)}
    return _schema_of(table, [f for f in schema.fields if f.field_id not in given - left], schema)


def _changes_explain(
    old: Schema, changes: Sequence[Mapping[str, str]], new: Schema, by_id: bool
) -> bool:
    """Tell whether a commit's recorded schema changes explain all that differs in two schemas."""
    fields = {field.name: field for field in old.fields}
    added, dropped = (
        {c["column"] for c in changes if c["change"] == kind} for kind in ("added", "dropped")
    )
    former = {c["new"]: c["old"] for c in changes if c["change"] == "renamed"}
    stayed = {former.get(f.name, f.name): f for f in new.fields if f.name not in added}
    if fields.keys() != stayed.keys() | dropped:
        return False
    retyped = {c["column"] for c in changes if c["change"] in ("widened", "retyped", "typed")}
    return not by_id or all(
        (fields[name].field_id, fields[name].field_type) == (field.field_id, field.field_type)
        for name, field in stayed.items()
        if field.name not in retyped
    )


def _apply_alteration(
    table: Table,
    schema: Schema,
    alteration: Alteration,
    kept: Collection[int] = (),
    barred: Collection[int] = (),
) -> Schema:
    """Apply another engine's alteration to a schema, except where that has its own changes.

    No field in `kept` is dropped, none in `barred` is added, and no name is given twice.
    """
    old, new = ({field.field_id: field for field in side.fields} for side in alteration)
    if old == new and list(old) == list(new):
        return schema
    own = {
        field.field_id: field
        for field in schema.fields
        if field.field_id in new or field.field_id not in old or field.field_id in kept
    }
    fields = {
        number: _alter_field(field, old[number], new[number], kept)
        if number in old and number in new
        else field
        for number, field in own.items()
    }
    if len({field.name for field in fields.values()}) < len(fields):
        fields = {n: field.model_copy(update={"name": own[n].name}) for n, field in fields.items()}
    names = {field.name for field in fields.values()}
    for number, field in new.items():
        if not (number in old or number in own or number in barred or field.name in names):
            fields[number] = field
    order = list(fields)
    if old and [n for n in own if n in old] == [n for n in old if n in own]:
        order = [n for n in new if n in fields] + [n for n in fields if n not in new]
    return _schema_of(table, [fields[number] for number in order], schema)


def _alter_field(
    own: NestedField, old: NestedField, new: NestedField, kept: Collection[int]
) -> NestedField:
    """Apply each change from `old` to `new` to a field, unless it has changed that itself."""
    same = (name for name in NestedField.model_fields if getattr(own, name) == getattr(old, name))
    changes = {name: getattr(new, name) for name in same}
    lost = index_by_id(StructType(own)).keys() - index_by_id(StructType(new)).keys()
    if not lost.isdisjoint(kept):
        changes.pop("field_type", None)
    return own.model_copy(update=changes)


def _schema_of(table: Table, fields: Sequence[NestedField], likely: Schema) -> Schema:
    """Return the table's schema that has these fields, or else a new one with the id -1."""
    known = (likely, table.raw.schema(), *table.raw.metadata.schemas)
    same = (schema for schema in known if list(schema.fields) == list(fields))
    return next(same, None) or Schema(*fields, schema_id=-1)
