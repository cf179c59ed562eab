"""Reading, editing and deleting one entry of the registry, and validating the edits."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from odvs.backend import Backend
from odvs.columnar.preview import preview
from odvs.contracts.constraints import (
    ConstraintCheck,
    constraint_log_of,
    constraints_of,
    store_constraints,
)
from odvs.contracts.failing_rows import failing_rows_of
from odvs.engines.local.row_check import columns_checked
from odvs.errors import InputError, NotFoundError, OdvsError, StorageError
from odvs.lineage.naming import identify, public_source
from odvs.names import find_column, listed, namespace_prefix, quoted, require_column
from odvs.registry import glossary
from odvs.registry.constraints import (
    ConstraintLog,
    Constraints,
    ForeignKey,
    record_referrer,
    store_constraint_log,
)
from odvs.registry.dataset_rows import forget_rows
from odvs.registry.entry import (
    MAX_SAMPLE_ROWS,
    Edits,
    Entry,
    EntryConflictError,
    SchemaField,
    TermUse,
    entry_of,
)
from odvs.registry.model import is_storable
from odvs.registry.records import EntryRows, label_key, source_columns
from odvs.storage.files.file_io import UnreadableTableError
from odvs.storage.metadata.table import MAIN, Table
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.storage.write.refs import CommitConflictError, retry_on_conflict

NameOrId = str | UUID
_TEXT_FIELDS = ("description", "publisher", "contact", "license")


def get_entry(backend: Backend, dataset: NameOrId) -> Entry:
    """Read a dataset's entry by its name or id, or raise NotFoundError."""
    try:
        with backend.registry.reading() as records:
            return entry_of(records.require(dataset))
    except NotFoundError:
        _refuse_unreadable(backend, str(dataset))
        raise


def _refuse_unreadable(backend: Backend, dataset: str) -> None:
    """Raise UnreadableTableError if the dataset has a table that cannot be loaded.

    Such a table gets no entry, and its own error says more than "not found".
    """
    try:
        if is_storable(dataset):
            backend.catalog.find(dataset)
    except UnreadableTableError:
        raise
    except (OdvsError, OSError):
        pass


def entry_with_source(backend: Backend, source: str) -> Entry:
    """Read the entry that has this source, or raise NotFoundError."""
    check_source(source)
    with backend.registry.reading() as records:
        row = records.with_source(source)
    if row is None:
        raise NotFoundError(
            f"The registry has no dataset with the source {quoted(public_source(source))}.",
            "odvs registry register adds one.",
        )
    return entry_of(row)


def check_source(source: object) -> None:
    """Refuse a source that is empty, is not text, or names a server but no table."""
    if not (isinstance(source, str) and source.strip() and is_storable(source)):
        raise InputError("The source is empty, or is not text.", "Give a path or a URI.")
    if not identify(source).name:
        raise InputError(
            f"{quoted(public_source(source))} names a server, and no table.",
            "Write KIND://host:port/database.schema.table.",
        )


def edit_entry(
    backend: Backend,
    dataset: NameOrId,
    change: Callable[[Entry], Mapping[str, Any]],
    revision: int | None,
) -> Entry:
    """Validate and store the edits that `change` returns for a dataset's entry.

    `change` is called again if another edit comes first. With `revision`, the entry must be at that
    one. New constraints are checked against the rows before the registry's lock is taken, because
    that can take long.
    """

    def attempt() -> Entry:
        seen, table = _with_table(backend, get_entry(backend, dataset))
        _require_revision(seen, revision)
        edits = Edits.given(change(seen))
        values, declarations = stored_values(backend, seen, edits), None
        if "constraints" in values and not seen.external:
            table = table or backend.catalog.load(seen.stored_name)
            wanted = Constraints.model_validate(values["constraints"])
            declarations = checked_constraint_log(backend, table, wanted)
            values["constraints"] = declarations.in_force.to_dict()
        with backend.registry.writing() as records:
            row = records.require(str(seen.id))
            if row["revision"] != seen.revision:
                raise CommitConflictError
            if edits.source is not None and "source" in values:
                refuse_taken_source(records, edits.source, seen.id)
            entry = records.update(row, {}, values | glossary_spellings(records, values))
            # The table is changed last within the transaction, so that the entry changes only if
            # the table does.
            if table is not None and declarations is not None:
                stored = store_constraint_log(backend.catalog, table, declarations)
                records.update(
                    records.require(str(seen.id)), {"sequence_number": stored.sequence_number}
                )
        return entry

    return retry_on_conflict(attempt)


def _with_table(backend: Backend, entry: Entry) -> tuple[Entry, Table | None]:
    """Load an entry's table, and refresh the entry if the table's constraints differ.

    The table is None if the dataset is external, or the table is out of reach.
    """
    table = None
    with suppress(StorageError, OSError):
        table = None if entry.external else backend.catalog.find(entry.stored_name)
    if table is None or constraints_of(backend, table.name, table) == entry.constraints:
        return entry, table
    backend.registry.record(table, None, None)
    return backend.registry.entry(table.name), table


def stored_values(backend: Backend, entry: Entry, edits: Edits) -> dict[str, Any]:
    """Turn edits into values for the entry's row, and refuse those that do not suit the dataset."""
    given = edits.model_fields_set
    values: dict[str, Any] = {
        name: getattr(edits, name) or None for name in given & set(_TEXT_FIELDS)
    }
    if not entry.external and (fixed := sorted(given & {"source", "schema_fields"})):
        raise InputError(f"The {fixed[0]} of a versioned dataset follows its commits.")
    if "source" in given:
        check_source(edits.source)
        values |= source_columns(edits.source or "")
    described = entry.column_descriptions
    if "column_descriptions" in given:
        described = edits.column_descriptions or {}
    if "schema_fields" in given:
        fields = edits.schema_fields or ()
        if len(names := [field.name for field in fields]) > len(set(names)):
            raise InputError(f"The schema repeats a column: {listed(names)}.")
        described = described | {f.name: f.description for f in fields if f.description}
        plain = [field.model_dump(exclude={"description"}, exclude_none=True) for field in fields]
        values["schema_fields"] = plain
        entry = entry.model_copy(update={"schema_fields": [SchemaField(**f) for f in plain]})
    if given & {"column_descriptions", "describe", "schema_fields"}:
        # The description of a column that is gone is kept, since a restore can bring the column
        # back.
        described = {
            resolve_column(entry, name, "the description", name in entry.column_descriptions): text
            for name, text in [*described.items(), *(edits.describe or {}).items()]
        }
        values["column_descriptions"] = {name: text for name, text in described.items() if text}
    if "tags" in given:
        values["tags"] = list({label_key(tag): tag for tag in edits.tags or ()}.values())
    if "sample_rows" in given:
        values["sample_rows"] = edits.model_dump(mode="json")["sample_rows"]
    if "terms" in given:
        values["terms"] = [_resolve_term_column(entry, use).to_dict() for use in edits.terms or ()]
    if "constraints" in given:
        values["constraints"] = resolve_constraints(
            backend, entry, edits.constraints or Constraints()
        ).to_dict()
    return values


def glossary_spellings(records: EntryRows, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `terms` among a row's values as the glossary spells them, each use once.

    The result is to be merged into the values. A term that is not defined is refused.
    """
    if not values.get("terms"):
        return {}
    known = glossary.list_terms(records)
    uses = ((glossary.require_term(known, u["term"]).term, u["column"]) for u in values["terms"])
    return {"terms": [{"term": term, "column": column} for term, column in dict.fromkeys(uses)]}


def refuse_taken_source(records: EntryRows, source: str, own: UUID | None) -> None:
    """Raise EntryConflictError if an entry other than the one with the id `own` has this source."""
    if (row := records.with_source(source)) and row["id"] != own:
        first = entry_of(row)
        raise EntryConflictError(
            f"This source is registered already, as {quoted(first.name)} (id {first.id}).",
            "To change that entry, use odvs registry edit, or store.registry.edit in Python.",
            first,
        )


def changed_constraints(
    backend: Backend, entry: Entry, given: Constraints, drop: bool
) -> Constraints:
    """Return an entry's constraints with the given ones added or, with `drop`, removed."""
    if not drop:
        return entry.constraints.plus(given)
    given = resolve_constraints(backend, entry, given, lenient=True)
    if unknown := given.minus(entry.constraints):
        kinds = ", ".join(name for name, rules in unknown if rules)
        raise NotFoundError(
            f"{quoted(entry.name)} has no such constraint ({kinds}).",
            "odvs registry info lists those that it has.",
        )
    return entry.constraints.minus(given)


def without_term(entry: Entry, use: TermUse) -> list[TermUse]:
    """Return an entry's glossary terms less one use, which it must have."""
    column = use.column and resolve_column(entry, use.column, "the term", lenient=True)
    unwanted = label_key(use.term), column
    kept = [other for other in entry.terms if (label_key(other.term), other.column) != unwanted]
    if len(kept) == len(entry.terms):
        place = f"column {quoted(column)}" if column else quoted(entry.name)
        raise NotFoundError(f"The term {quoted(use.term)} is not attached to {place}.")
    return kept


def delete_entry(backend: Backend, dataset: NameOrId, revision: int | None) -> Entry:
    """Delete a dataset's entry, and return it.

    A versioned dataset keeps its constraints, and its rows in the registry's other tables.
    """
    with backend.registry.reading() as records:
        seen = entry_of(records.require(dataset))
    if seen.constraints and not seen.external:
        store_constraints(backend, seen.stored_name)
    with backend.registry.writing() as records:
        entry = entry_of(records.require(dataset))
        _require_revision(entry, revision)
        if entry.external:
            forget_rows(records.connection, records.namespace, entry.stored_name)
        else:
            records.delete(entry.stored_name)
    if entry.constraints and not entry.external:
        return entry.warning("Its constraints stay in force, and its next entry will show them.")
    return entry


def sample_rows(backend: Backend, dataset: NameOrId, count: int) -> list[dict[str, Any]]:
    """Return up to `count` of an entry's sample rows, or else the first rows of main as text."""
    if not 0 <= count <= MAX_SAMPLE_ROWS:
        raise InputError(f"A sample has 0 to {MAX_SAMPLE_ROWS} rows.")
    entry = get_entry(backend, dataset)
    if entry.sample_rows or entry.external:
        return list(entry.sample_rows[:count])
    head = backend.catalog.load(entry.stored_name).ref(MAIN)
    return preview(SnapshotReader(head, backend.workspace()).rows(), count) if head else []


def _resolve_term_column(entry: Entry, use: TermUse) -> TermUse:
    """Return the use of a term with its column under the stored name."""
    if use.column is None or use in entry.terms:
        return use
    return TermUse(term=use.term, column=resolve_column(entry, use.column, "the term"))


def _require_revision(entry: Entry, revision: int | None) -> None:
    """Raise EntryConflictError if a revision is given and the entry is at another."""
    if revision not in (None, entry.revision):
        raise EntryConflictError(
            f"The entry of {quoted(entry.name)} is at revision {entry.revision}, not {revision}.",
            "Nothing was changed. Read it again, and repeat the edit.",
            entry,
        )


def resolve_column(entry: Entry, wanted: str, use: str, lenient: bool = False) -> str:
    """Find the stored name of an entry's column, given its name or label.

    An unknown column is refused, in an error that mentions `use`, unless `lenient` is set or the
    entry's columns are not known.
    """
    names = [field.name for field in entry.schema_fields]
    labels = [field.label or field.name for field in entry.schema_fields]
    if lenient or not names:
        return find_column(wanted, names, labels) or wanted
    return require_column(wanted, names, labels, use)


def resolve_constraints(
    backend: Backend, entry: Entry, given: Constraints, lenient: bool = False
) -> Constraints:
    """Rewrite constraints with the stored names of columns and datasets, and refuse invalid ones.

    A rule that the entry has already passes, even if its columns are gone. `lenient` also lets
    unknown columns pass, for rules that are to be dropped.
    """
    had = entry.constraints

    def columns(owner: Entry, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(resolve_column(owner, name, "the constraint", lenient) for name in names)

    def distinct(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(columns(entry, names)))

    def foreign(key: ForeignKey) -> ForeignKey:
        with backend.registry.reading() as records:
            other = entry_of(records.require(key.dataset))
        if other.external and not (entry.external or lenient):
            raise InputError(
                f"{quoted(other.name)} is external, so a foreign key to it cannot be checked.",
                "Ingest it as a versioned dataset, and refer to that.",
            )
        if (
            namespace_prefix(other.stored_name) != namespace_prefix(entry.stored_name)
            and not entry.external
        ):
            raise InputError(
                f"{quoted(other.name)} is in another namespace, and a foreign key stays within one."
            )
        if len(set(own := columns(entry, key.columns))) < len(own):
            raise InputError("A foreign key names one column twice.")
        references = columns(other, key.references)
        return ForeignKey(columns=own, dataset=other.stored_name, references=references)

    # An external dataset's checks are in the SQL of its own database.
    for sql in () if entry.external or lenient else given.checks:
        columns_checked(sql, [])
    key = given.primary_key
    rules = Constraints(
        primary_key=key if key == had.primary_key else distinct(key),
        not_null=tuple(n if n in had.not_null else distinct([n])[0] for n in given.not_null),
        unique=tuple(names if names in had.unique else distinct(names) for names in given.unique),
        foreign_keys=tuple(k if k in had.foreign_keys else foreign(k) for k in given.foreign_keys),
        checks=given.checks,
    )
    return Constraints().plus(rules)


def checked_constraint_log(backend: Backend, table: Table, wanted: Constraints) -> ConstraintLog:
    """Return a table's constraint log changed to `wanted`, once main's rows pass the new rules.

    The tables that new foreign keys refer to are told of them. The log itself is not stored.
    """
    old = constraint_log_of(backend, table.name, table)
    if (new := wanted.minus(old.in_force)) and (head := table.ref(MAIN)):
        check = ConstraintCheck.of(backend, table.name, new, on_main=True)
        check.run(failing_rows_of(head, backend.workspace()))
        record_referrer(backend.catalog, table.name, new)
        check.confirm()
    return old.changed_to(wanted)
