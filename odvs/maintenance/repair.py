"""`odvs repair`: for a home that was moved or copied, and for datasets that have lost files."""

from functools import partial

from odvs.backend import Backend
from odvs.errors import OdvsError, storage_errors
from odvs.maintenance.results import Repaired, UpkeepError
from odvs.names import counted, listed, quoted
from odvs.storage.files.file_io import UnreadableTableError
from odvs.storage.maintenance.relocation import repair_home
from odvs.storage.maintenance.salvage import SalvageResult, salvage
from odvs.storage.metadata.commit_metadata import TOMBSTONES_SUFFIX
from odvs.storage.metadata.head import Head
from odvs.storage.write.refs import retry_on_conflict


def repair(backend: Backend) -> Repaired:
    """Fix the paths of a moved home, and write off datasets' lost metadata and order files.

    If a dataset's files cannot be checked, the others still are, and UpkeepError is raised at the
    end.
    """
    catalog = backend.catalog
    done = repair_home(catalog, backend.settings, backend.progress)
    salvaged, failures = [], []
    names = [*catalog.stored_names(), *backend.datasets_elsewhere()] if catalog.exists() else []
    for name in names:
        try:
            with storage_errors():
                salvaged.append(retry_on_conflict(partial(_salvage, backend, name)))
        except UnreadableTableError as error:
            done.warnings.append(f"{error.cause} The repair leaves it alone.")
        except OdvsError as error:
            failures.append(f"Dataset {name} is not repaired. {error.cause}")
    changed = [s for s in salvaged if s and (s.lost or s.found_again or s.protected)]
    report = Repaired(
        home=str(backend.settings.home),
        former_home=done.former_home,
        datasets=sorted({*done.tables, *(s.table.name for s in changed)}),
        protected_files=sum(s.protected for s in changed),
        lost_files=[s.table.files.absolute(path) for s in changed for path in s.lost],
        found_files=[s.table.files.absolute(path) for s in changed for path in s.found_again],
        warnings=done.warnings + [line for s in changed if s.lost for line in _losses(s)],
    )
    if failures:
        raise UpkeepError("\n".join(failures), "Any other dataset works now.", report)
    return report


def _salvage(backend: Backend, name: str) -> SalvageResult | None:
    """Salvage one dataset, or return None if it is gone or has no commit by ODVS."""
    table = backend.catalog.find_stored(name)
    if table is None or not table.commit_metadata_files:
        return None
    return salvage(backend.catalog, table, backend.registry.indexed_key(table))


def _losses(done: SalvageResult) -> list[str]:
    """Say what a dataset has lost: the row order of versions, tombstones, or branches' rules."""
    table, lines = done.table, []
    name = quoted(table.display_name)
    refs = {ref: table.snapshots[n] for ref, n in (table.tags | table.branches).items()}
    if unordered := sorted(ref for ref, snapshot in refs.items() if snapshot.order_lost):
        lines.append(
            f"Dataset {name} has lost the row order of {listed(unordered)}. No row is lost."
        )
    if any(path.endswith(TOMBSTONES_SUFFIX) for path in done.lost):
        lines.append(
            f"Dataset {name} has lost tombstones, so a late update can bring a deleted row back. "
            "Ingest the deliveries with those deletes again."
        )
    for branch in sorted(table.branches):
        if refs[branch].rules_lost:
            key = Head.of_branch(table, branch).rules.key
            lines.append(
                f"Branch {quoted(branch)} of {name} has lost the record of its key, contract, "
                f"labels and options. It has {f'the key {listed(key)}' if key else 'no key'} now, "
                "and the other rules of its newest commit that has a record. Give what is lacking "
                "with the next commit."
            )
    return lines or [f"Dataset {name} has lost {counted(len(done.lost), 'file')} of old commits."]
