"""`odvs gc`: deleting the commits and files that nothing needs."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from odvs.backend import Backend
from odvs.errors import InputError, StorageError, storage_errors
from odvs.maintenance.holds import pins_of, release_inputs, remove_holds
from odvs.maintenance.results import Collected, CollectedDataset, UpkeepError
from odvs.names import quoted
from odvs.storage.files.file_io import UnreadableTableError
from odvs.storage.maintenance.expire import can_assert_unchanged
from odvs.storage.maintenance.gc import GarbageCollector, GcOutcome
from odvs.storage.maintenance.orphan_files import (
    SweepResult,
    TableFolders,
    sweep_cache,
    sweep_folders,
)
from odvs.storage.maintenance.retention import retention_seconds
from odvs.storage.metadata import expiry
from odvs.storage.metadata.adoption import shares_files
from odvs.storage.metadata.table import FORMAT_KEY, MAIN, Table
from odvs.storage.write.staging import abandoned_stages
from odvs.versions.exported_files import forget_deleted_exports


def gc(
    backend: Backend, dataset: str | None, dry_run: bool, keep_unnamed: str | None, now: bool
) -> Collected:
    """Expire a dataset's unneeded commits, and delete the files that nothing uses.

    Without `dataset` it does so for all, and clears abandoned folders and the cache too. A part
    that fails then does not stop the rest, and UpkeepError is raised at the end. `now` skips the
    day between a commit's expiry and its removal.
    """
    catalog, settings = backend.catalog, backend.settings
    if keep_unnamed is not None:
        retention_seconds(keep_unnamed)
        if dataset is None:
            raise InputError(
                "--keep-unnamed is a setting of one dataset.", "Name the dataset after odvs gc."
            )
    if now and not can_assert_unchanged(catalog):
        raise InputError(
            "On a REST catalog, --now could delete a version that is made in the same instant.",
            "Run odvs gc without --now, and again after 24 hours.",
        )
    catalog.service.require_versions()
    datasets: list[CollectedDataset] = []
    folders = TableFolders(catalog)

    def collect(name: str) -> SweepResult:
        """Run gc on one dataset, and add its report to `datasets`."""
        table = catalog.load(name)
        if reason := _reason_to_spare(table, folders):
            return SweepResult(
                warnings=[f"gc leaves {quoted(table.display_name)} alone: {reason}."]
            )
        if not dry_run:
            remove_holds(catalog, table.name, abandoned_stages(table))
            table = release_inputs(catalog, table)
        found = GarbageCollector(catalog, table, keep_unnamed, now, dry_run).run()
        datasets.append(_dataset_report(found))
        sizes = {table.files.absolute(file.path): file.size for file in found.deleted}
        return SweepResult(sizes, [found.warning] if found.warning else [])

    failures: list[str] = []
    if dataset is not None:
        parts = [collect(dataset)]
    else:
        work = [partial(collect, name) for name in catalog.names()]
        work += [partial(sweep_folders, catalog, dry_run)]
        work += [partial(sweep_cache, settings, dry_run)]
        parts = [_despite_failure(part, failures) for part in work]
        if not dry_run:
            forget_deleted_exports(backend)
    report = Collected(
        dry_run=dry_run,
        datasets=datasets,
        deleted_files=[location for part in parts for location in sorted(part.sizes)],
        freed_bytes=sum(sum(part.sizes.values()) for part in parts),
        warnings=[warning for part in parts for warning in part.warnings],
        failures=list(dict.fromkeys(failures)),
    )
    if failures:
        raise UpkeepError("\n".join(report.failures), "The rest of gc's work is done.", report)
    return report


def _reason_to_spare(table: Table, folders: TableFolders) -> str | None:
    """Say why gc must leave a table alone, or return None if it need not."""
    if FORMAT_KEY not in table.raw.properties or MAIN not in table.branches:
        return "ODVS has never committed to it" if table.branches else "it has no main branch"
    if shares_files(table):
        return "it sets gc.enabled=false, so other tables may use its files"
    others = folders.neighbours(table)
    return f"it shares its folder with {quoted(others[0].name)}" if others else None


def _despite_failure(part: Callable[[], SweepResult], failures: list[str]) -> SweepResult:
    """Run one part of gc, and add its error to `failures` instead of raising it.

    One damaged dataset must not keep the others from being collected.
    """
    try:
        with storage_errors():
            return part()
    except UnreadableTableError as error:
        return SweepResult(warnings=[f"{error.cause} gc leaves it alone."])
    except (StorageError, InputError) as error:
        failures.append(str(error))
        return SweepResult()


def _dataset_report(found: GcOutcome) -> CollectedDataset:
    """Build the report on one dataset from what gc did to its table."""
    plan, marks = found.plan, found.plan.table.expiry.marks
    waiting = (plan.waiting | plan.due) - found.removed
    times = [marks[n].milliseconds / 1000 if n in marks else expiry.now() for n in waiting]
    due = int(max(times)) + 1 + expiry.WAIT_SECONDS if times else None
    return CollectedDataset(
        dataset=plan.table.display_name,
        keep_unnamed=plan.retention,
        expired=sorted(found.expired),
        removed=sorted(found.removed),
        waiting=sorted(waiting),
        waiting_bytes=sum(file.size for file in found.waiting),
        due=None if due is None else datetime.fromtimestamp(due, UTC),
        pins=pins_of(plan.table),
    )
