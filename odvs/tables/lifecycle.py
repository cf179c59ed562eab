"""`table rename`, `table drop` and `table restore`."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from odvs.backend import Backend
from odvs.contracts.constraints import (
    ConstraintCheck,
    ConstraintError,
    constraints_of,
    referrers_of,
    referring_names,
    refuse_external,
    store_constraints,
)
from odvs.contracts.failing_rows import failing_rows_of
from odvs.errors import InputError, NotFoundError, OdvsError, RejectedError, StorageError
from odvs.maintenance.holds import pins_of
from odvs.names import counted, listed, original_name, quoted, refers_to, table_name, table_part
from odvs.pins.lock_file import editing_lock_file, read_lock, write_lock
from odvs.registry.constraints import Constraints
from odvs.registry.usage import COMMIT_USAGE_KINDS, read_uses
from odvs.storage.catalog.config import GLUE
from odvs.storage.catalog.table_catalog import DROPPED, TableCatalog, former_name
from odvs.storage.maintenance.lifecycle import (
    name_in_use,
    purge_table,
    purgeable,
    rename_table,
    set_properties,
)
from odvs.storage.metadata.adoption import shares_files
from odvs.storage.metadata.table import FOREIGN_PROPERTY, MAIN, NAME_PROPERTY, REMOTE_BRANCH, Table
from odvs.storage.write.refs import retry_on_conflict
from odvs.tables.create import refuse_revision
from odvs.tables.results import Dropped, Renamed


def rename(backend: Backend, dataset: str, new_name: str, lock: Path) -> Renamed:
    """Rename a dataset, and make the registry, foreign keys and the lock file's pin follow.

    Pipelines and remotes keep the old name, which the result warns of.
    """
    old = backend.catalog.load(dataset)
    _require_exact(backend.catalog, dataset, old)
    name = _next_name(backend.catalog, old, new_name)
    table, warnings = _move(backend, old, old.name, name, new_name)
    followed = False
    if table.name != old.name:
        warnings += pipelines_naming(backend, old.name, f"Change it there to {table.name}.")
        try:
            followed = bool(pins_of(table, lock)) and _follow_pin(lock, old.name, table.name)
        except (OdvsError, OSError) as error:
            warnings.append(f"{lock} could not be brought up to date: {error}")
        if any(name.startswith(REMOTE_BRANCH) for name in table.holds):
            warnings.append(f"Remotes keep {old.name}. A push makes {table.name} there beside it.")
    return Renamed(
        dataset=table.display_name,
        table=table.name,
        old_table=old.name,
        lock=str(lock) if followed else None,
        warnings=warnings,
    )


def drop(backend: Backend, dataset: str, purge: bool, dry_run: bool) -> Dropped:
    """Set a table aside under a hidden name, or with `purge` delete it and its files for good.

    A table that another dataset's foreign key refers to is refused. A purge also takes a table that
    was dropped before.
    """
    catalog = backend.catalog
    backend.registry.refuse_newer()
    table = _table_to_purge(catalog, dataset) if purge else catalog.load(dataset)
    name, warnings = former_name(table.name), []
    _require_exact(catalog, dataset, table)
    if purge and shares_files(table):
        warnings.append("Its data files stay: it sets gc.enabled=false, so others may use them.")
    if pins := pins_of(table):
        until = "for good" if purge else "until it is restored"
        warnings.append(f"Lock files have {counted(len(pins), 'pin')} on it, which fail {until}.")
    if table.name == name:
        refuse_referred_to(backend, table)
        warnings += pipelines_naming(backend, name, "They will wait for it, or make it anew.")
    files, kept_as = purgeable(catalog, table) if purge else [], None
    if purge and not dry_run:
        purge_table(catalog, table, files)
        warnings += _update_registry(lambda: _forget(backend, table, name))
    elif not dry_run:
        aside = f"_dropped_{time.time_ns() // 1_000_000:013}_{catalog.identifier(name)[-1]}"
        kept_as = catalog.name_of(catalog.namespace_of(name).name, aside)
        store_constraints(backend, name)
        rename_table(catalog, name, kept_as)
        warnings += _update_registry(lambda: backend.registry.hide(name))
    return Dropped(
        dataset=original_name(name, table.raw.properties.get(NAME_PROPERTY, name)),
        table=table.name,
        status="dry_run" if dry_run else "purged" if purge else "dropped",
        kept_as=kept_as,
        location=table.files.location,
        deleted_files=len(files),
        freed_bytes=sum(file.size for file in files),
        warnings=warnings,
    )


def restore(backend: Backend, dataset: str, new_name: str | None) -> Renamed:
    """Bring back the last dropped table of this name, under its former name or `new_name`."""
    catalog = backend.catalog
    found = _dropped_tables(catalog, dataset)
    if not found or (kept := catalog.find_stored(found[-1])) is None:
        known = [name for name in catalog.stored_names() if DROPPED.fullmatch(name)]
        raise NotFoundError(
            f"There is no dropped table {quoted(dataset)}.",
            f"The dropped tables are {listed(known)}." if known else "There is none.",
        )
    former = former_name(kept.name)
    if new_name is None and catalog.find_stored(former):
        raise RejectedError(name_in_use(former).cause, "Pass --as NEW_NAME.")
    name = _next_name(catalog, kept, new_name) if new_name else _freed_name(catalog, kept.name)
    shown = new_name or original_name(former, kept.raw.properties.get(NAME_PROPERTY, former))
    table, warnings = _move(backend, kept, former, name, shown)
    if len(found) > 1:
        warnings.append(f"That was the last one dropped. Still kept: {listed(found[:-1])}.")
    return Renamed(
        dataset=table.display_name, table=table.name, old_table=kept.name, warnings=warnings
    )


def pipelines_naming(backend: Backend, name: str, consequence: str) -> list[str]:
    """Return a warning if saved pipelines or declarations name a dataset in their text."""
    try:
        uses = read_uses(backend.settings, name)
    except StorageError:
        return []
    found = sorted({use.pipeline for use in uses if use.kind not in COMMIT_USAGE_KINDS})
    return [f"These pipelines name {name}: {listed(found)}. {consequence}"] if found else []


def refuse_referred_to(backend: Backend, table: Table) -> None:
    """Refuse to drop a table that another dataset's foreign key refers to."""
    if referrers := referrers_of(backend, table.name, table):
        raise RejectedError(
            f"A foreign key of {listed(sorted({r.table.name for r in referrers}))} refers to "
            f"{quoted(table.display_name)}.",
            f"Nothing was changed. Remove it first: {'; '.join(r.removal for r in referrers)}.",
        )


def check_links(backend: Backend, table: Table, former: str, name: str) -> None:
    """Refuse to restore or rename a table unless the foreign keys that this brings to bear hold."""
    if (head := table.ref(MAIN)) is None:
        return
    is_dropped = table.name != former
    # Keys to its former name follow it, unless another table has taken that.
    called = {name, former} if is_dropped else {name}
    free = sorted(one for one in called if backend.catalog.find(one) is None)
    referrers = [r for one in free for r in referrers_of(backend, one, table)]
    own = constraints_of(backend, former, table) if is_dropped else Constraints()

    def attempt() -> None:
        check = ConstraintCheck.of(backend, former, own, on_main=True)
        check = check.with_referrers(referrers, None)
        if check := check.between(*check.linked).without_absent_parents():
            check.run(failing_rows_of(head, backend.workspace()))
            check.confirm()

    try:
        retry_on_conflict(attempt)
    except ConstraintError as error:
        error.remedy = (
            "Nothing was changed. First make the other dataset fit this table, such as with odvs "
            "restore."
        )
        raise


def follow_rename(backend: Backend, table: Table, old: str) -> None:
    """Point the foreign keys to a renamed table at its new name, also those of dropped tables."""
    names = {table.name, *referring_names(backend, table, old)}
    for name in backend.catalog.stored_names(backend.catalog.namespace_of(table.name)):
        if former_name(name) in names:
            store_constraints(
                backend, name, lambda declared: declared.with_renamed_target(old, table.name)
            )


def _move(
    backend: Backend, old: Table, recorded: str, name: str, new_name: str
) -> tuple[Table, list[str]]:
    """Rename a live or dropped table in the Iceberg catalog and the registry, with any warnings.

    `recorded` is the name that the registry knows it by, `name` its next stored name, and
    `new_name` that name as the user gave it.
    """
    catalog = backend.catalog
    if (namespace := catalog.namespace_of(old.name)) is not catalog.namespace_of(name):
        raise InputError(
            f"{quoted(new_name)} is outside the namespace {namespace.name}, where the table stays.",
            f"Give the new name as {namespace.name}.NAME.",
        )
    if name != old.name:
        refuse_revision(backend, new_name)
        refuse_external(backend, name)
        check_links(backend, old, recorded, name)
        store_constraints(backend, old.name)
        rename_table(catalog, old.name, name)
    foreign = {FOREIGN_PROPERTY: "true"} if catalog.load(name).is_foreign else {}
    shown = table_part(new_name.strip(), name) or name
    table = set_properties(catalog, name, {NAME_PROPERTY: shown} | foreign)
    # A table that has taken the old name since is the one that foreign keys now mean.
    takes_over = name != recorded and catalog.find(recorded) is None
    follow_rename(backend, table, recorded if takes_over else name)

    def record() -> None:
        if takes_over:
            backend.registry.rename(recorded, name)
        backend.registry.record(catalog.load(name), None, None)

    return table, _update_registry(record)


def _next_name(catalog: TableCatalog, table: Table, new_name: str) -> str:
    """Return the stored name that a table gets when it is renamed to `new_name`.

    Another engine's table keeps the spelling as given, since that engine's jobs go by it.
    """
    name = catalog.stored_name(new_name)
    own = table_part(new_name.strip(), name) or ""
    if not (table.is_foreign and re.fullmatch(r"[^\W_]\w*", own)):
        return name
    spelled = own.lower() if catalog.config.kind == GLUE else own
    return catalog.name_of(catalog.namespace_of(name).name, spelled)


def _is_exact(catalog: TableCatalog, dataset: str, name: str) -> bool:
    """Tell whether `dataset` is the Iceberg catalog's exact name for a table, or its former one."""
    full = ".".join(catalog.identifier(name))
    return not {dataset, dataset.strip()}.isdisjoint([name, full, *map(former_name, (name, full))])


def _require_exact(catalog: TableCatalog, dataset: str, table: Table) -> None:
    """Refuse a name for another engine's table that is not spelled exactly.

    There may have been `Orders` beside `orders`, and a repeated command must not take both.
    """
    is_shown = dataset.strip() == table.display_name
    if table.is_foreign and not (is_shown or _is_exact(catalog, dataset, table.name)):
        raise InputError(
            f"There is no table {quoted(dataset)}.",
            f"If you mean {quoted(former_name(table.name))}, spell it as the catalog does.",
        )


def _forget(backend: Backend, purged: Table, name: str) -> None:
    """Remove a purged table from the registry.

    The entry under its name stays if it belongs to another table, dropped or not.
    """
    if backend.catalog.find(name) is None:
        end = (
            backend.registry.hide
            if _dropped_tables(backend.catalog, name)
            else backend.registry.forget
        )
        end(name)
    backend.registry.forget_table(purged)


def _follow_pin(lock: Path, old: str, new: str) -> bool:
    """Rename a dataset's entry in a lock file, and tell whether that was done."""
    with editing_lock_file(lock):
        pins = read_lock(lock, missing_ok=True)
        if old not in pins or new in pins:
            return False
        pins[new] = pins.pop(old).model_copy(update={"dataset": new})
        write_lock(lock, pins)
    return True


def _dropped_tables(catalog: TableCatalog, dataset: str) -> list[str]:
    """List the dropped tables that had this name or are kept under it, oldest first."""
    stored = catalog.stored_name(dataset)
    kept = list(filter(DROPPED.fullmatch, catalog.stored_names(catalog.namespace_of(stored))))
    if catalog.namespace_of(stored) is not catalog.namespace():
        # The name may have had no namespace in it when the dataset was dropped.
        with suppress(StorageError):
            kept += filter(DROPPED.fullmatch, catalog.stored_names())
    # Another engine's table had a name that no new dataset would get.
    exact = [name for name in kept if _is_exact(catalog, dataset, name)]
    return exact or [
        name
        for name in kept
        if (former := former_name(name)) in (stored, table_name(dataset))
        if (table := catalog.find_stored(name))
        and refers_to(dataset, former, table.raw.properties.get(NAME_PROPERTY, former))
    ]


def _freed_name(catalog: TableCatalog, kept_as: str) -> str:
    """Return the former name of a dropped table, in the namespace that keeps it."""
    return catalog.name_of(
        catalog.namespace_of(kept_as).name, former_name(catalog.identifier(kept_as)[-1])
    )


def _table_to_purge(catalog: TableCatalog, dataset: str) -> Table:
    """Find the live or dropped table that a purge means, and refuse an ambiguous name."""
    table = None if DROPPED.fullmatch(dataset) else catalog.find(dataset)
    if table and _is_exact(catalog, dataset, table.name):
        return table
    found = _dropped_tables(catalog, dataset)
    if table and not any(_is_exact(catalog, dataset, name) for name in found):
        return table
    if len(found) > 1:
        raise InputError(
            f"{len(found)} dropped tables were called {quoted(dataset)}.",
            f"Name one of {listed(found)}.",
        )
    return (catalog.find_stored(found[0]) if found else None) or catalog.load(dataset)


def _update_registry(change: Callable[[], None]) -> list[str]:
    """Make a change to the registry, and return its failure as a warning."""
    try:
        change()
    except StorageError as error:
        # The Iceberg catalog has changed, so this must not read as the operation's failure.
        return [f"It is done, but the registry does not show it. {error.cause}"]
    return []
