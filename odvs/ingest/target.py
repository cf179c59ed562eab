"""Where a delivery goes: on which snapshot, under which name, and whether a branch moves."""

from dataclasses import dataclass

from odvs.commit.ref_names import name_taken
from odvs.errors import InputError, RejectedError
from odvs.ingest.request import IngestRequest
from odvs.ingest.series import Series
from odvs.names import matches_original_name, namesake_error, quoted
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.table import MAIN, Table


@dataclass(frozen=True)
class CommitTarget:
    """Where a delivery goes: the head that it builds on, and the version name that it gets."""

    head: Head
    version: str | None = None
    # Whether the version exists. Its commit then serves as the head, to compare the delivery with.
    taken: bool = False
    # The latest version of the series on the branch, if this one is earlier and must not move it.
    behind: str | None = None
    # Whether the head is a later delivery, whose columns this one need not have.
    on_later: bool = False
    # Later deliveries that must still be missing at the moment of the commit.
    awaited: tuple[str, ...] = ()


def find_target(
    catalog: TableCatalog, name: str, request: IngestRequest, differs: str | None
) -> CommitTarget:
    """Load the dataset, and decide which commit the request builds on and which version it makes.

    `differs` is a version of the delivery that is known to have other content.
    """
    table = catalog.find_stored(name)
    _refuse_misnamed(catalog, table, request)
    if table is None or request.version is None:
        return CommitTarget(Head.of_branch(table, request.branch), request.version)
    if request.series is not None:
        return _in_series(table, request, request.series, request.version, differs)
    tagged, tip = table.ref(request.version), table.ref(request.branch)
    if tagged is None:
        return CommitTarget(Head.of_branch(table, request.branch), request.version)
    if not (tip and tagged.id in tip.reachable()):
        raise RejectedError(
            f"Version {quoted(request.version)} of {quoted(request.dataset)} exists, but is "
            f"no part of branch {quoted(request.branch)}.",
            "A version never moves. Choose a new name with --version-tag.",
        )
    return CommitTarget(Head.at(tagged), request.version, taken=True)


def _in_series(
    table: Table, request: IngestRequest, series: Series, name: str, differs: str | None
) -> CommitTarget:
    """Find the target for the delivery `name` of a series.

    One that arrives after later ones builds on its nearest version, and does not move the branch.
    """

    def at(version: str) -> Head:
        return Head.at(table.snapshots[table.tags[version]])

    newest, free = series.revisions(table, name)
    if newest is not None and newest != differs:
        return CommitTarget(at(newest), newest, taken=True)
    head = Head.of_branch(table, request.branch)
    if request.incremental or head.snapshot is None:
        return CommitTarget(head, free)
    history = head.snapshot.reachable()
    earlier, later = series.around(table, name)
    if not (later := [version for version in later if table.tags[version] in history]):
        # A later delivery with the head's own content is only a tag. It would not move the branch
        # and cause a conflict, so the commit must check that these names are still free.
        awaited = (other for other in series.after(name) if table.ref(other) is None)
        return CommitTarget(head, free, awaited=tuple(awaited))
    nearest = newest or (earlier[-1] if earlier else None)
    return CommitTarget(at(nearest or later[0]), free, behind=later[-1], on_later=nearest is None)


def _refuse_misnamed(catalog: TableCatalog, table: Table | None, request: IngestRequest) -> None:
    """Refuse a dataset, branch or version name that is ambiguous, taken or cannot be made."""
    # Even the stored name is refused: `sales` may be meant as a new dataset beside `sales %`.
    if table and not matches_original_name(request.dataset, table.name, table.display_name):
        raise namesake_error(request.dataset, table.name, table.display_name)
    dataset, _, name = request.dataset.rpartition("@")
    if table is None and dataset.strip() and catalog.find(dataset):
        raise InputError(
            f"{quoted(request.dataset)} reads as a revision of dataset {quoted(dataset)}.",
            f"Give the dataset alone, and {quoted(name)} as --branch or --version-tag.",
        )
    if table is None:
        catalog.refuse_unknown_namespace(request.dataset)
    branches, tags = (table.branches, table.tags) if table else ({}, {})
    if request.version in (MAIN, request.branch, *branches):
        raise RejectedError(
            f"{quoted(request.version)} is the name of a branch.",
            "Choose another name for the version.",
        )
    if table and (gone := {request.version, request.branch} & table.deleted_versions):
        raise name_taken(gone.pop() or "")
    if request.branch in tags:
        raise RejectedError(
            f"{quoted(request.branch)} is a version, and a version never changes.",
            "Choose another name for the branch.",
        )
    if request.branch not in (MAIN, *branches) and MAIN not in branches:
        raise InputError(
            f"Dataset {quoted(request.dataset)} has nothing to branch from.",
            "Make its first commit without --branch.",
        )
