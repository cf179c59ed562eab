"""Routes for a dataset's history, rows and diffs."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

import odvs
from odvs.server.parameters import (
    AT_PATTERN,
    At,
    Limit,
    Offset,
    Revisions,
    RowLimit,
    RowOffset,
    Store,
)

router = APIRouter(prefix="/datasets/{dataset}", tags=["Versions"])

_Columns = Annotated[list[str] | None, Query()]
_Row = dict[str, Any]


class Log(BaseModel):
    """One page of a dataset's commits, newest first. `more` says whether there is a next page."""

    versions: list[odvs.LogEntry]
    offset: int
    limit: int
    more: bool


class Column(BaseModel):
    """A column's name and type."""

    name: str
    type: str


class Rows(BaseModel):
    """One page of a version's rows. Dates, decimals, NaN and the infinities are text."""

    dataset: str
    snapshot_id: str = Field(description="Give it as `at` for the other pages.")
    columns: list[Column]
    total: int
    offset: int
    limit: int
    rows: list[_Row]


class ChangedCell(BaseModel):
    """A cell that differs between two revisions, with the key of its row."""

    key: _Row
    column: str
    old: Any
    new: Any


class ChangedColumn(BaseModel):
    """A change to the schema, such as a column that was added, dropped or renamed."""

    change: str
    column: str | None
    old: str | None
    new: str | None


class ChangedRule(BaseModel):
    """A change to the key, the contract or another rule. Null is a rule that is not set."""

    rule: str
    column: str | None
    old: Any
    new: Any


class Diff(BaseModel):
    """The difference between two revisions.

    The counts are of the whole diff. `offset` and `limit` apply to the added, the removed and the
    changed rows alike.
    """

    old: str
    new: str
    key: list[str]
    differs: bool = Field(description="Whether any row, column or rule differs.")
    added: int
    removed: int
    changed: int
    changed_cells: int
    changed_by_column: dict[str, int]
    schema_changes: list[ChangedColumn]
    rule_changes: list[ChangedRule]
    stats: list[odvs.ColumnDrift] | None = Field(description="Null unless asked for.")
    offset: int
    limit: int
    added_rows: list[_Row]
    removed_rows: list[_Row]
    cells: list[ChangedCell]
    truncated: bool = Field(description="Whether there is a next page.")


@router.get("/versions")
def list_versions(
    revisions: Revisions, store: Store, at: At = None, limit: Limit = 100, offset: Offset = 0
) -> Log:
    """List a revision and the commits before it, newest first. An external dataset has none."""
    end = offset + limit
    commits = [] if revisions.entry.external else store.log(revisions.named(at), limit=end + 1)
    return Log(versions=commits[offset:end], offset=offset, limit=limit, more=len(commits) > end)


@router.get("/versions/{at:path}")
def get_version(
    at: Annotated[str, Path(pattern=AT_PATTERN)], revisions: Revisions, store: Store
) -> odvs.Info:
    """Get a version's columns, rules, sources and file counts."""
    return store.info(revisions.resolved(at))


@router.get("/branches")
def list_branches(revisions: Revisions, store: Store) -> list[odvs.Ref]:
    """List a dataset's branches. An external dataset has none."""
    branches = [] if revisions.entry.external else store.branch(revisions.named(None))
    return branches if isinstance(branches, list) else [branches]


@router.get("/rows")
def get_rows(
    revisions: Revisions,
    store: Store,
    at: At = None,
    column: _Columns = None,
    limit: RowLimit = 100,
    offset: RowOffset = 0,
) -> Rows:
    """Get one page of a version's rows, in their order.

    Only the Parquet row groups that hold the page are read.
    """
    revision = revisions.resolved(at)
    version, info = store.read(revision, columns=column), store.info(revision)
    types = {stored.name: stored.type for stored in info.columns}
    return Rows(
        dataset=info.dataset,
        snapshot_id=str(info.snapshot_id),
        columns=[Column(name=name, type=types[name]) for name in version.schema.names],
        total=info.rows,
        offset=offset,
        limit=limit,
        rows=version.records(offset, limit),
    )


@router.get("/diff")
def get_diff(
    revisions: Revisions,
    store: Store,
    old: Annotated[str, Query(pattern=AT_PATTERN)] = "HEAD~1",
    new: Annotated[str, Query(pattern=AT_PATTERN)] = "HEAD",
    key: _Columns = None,
    merge_base: bool = False,
    stats: bool = False,
    limit: RowLimit = 100,
    offset: RowOffset = 0,
) -> Diff:
    """Compare two revisions of a dataset.

    Rows are paired by `key`, or else by the dataset's key. With `merge_base`, `new` is compared
    with the merge base of the two, as by `OLD...NEW`. `stats` adds how each column has drifted.
    """
    sides = [revisions.resolved(old), revisions.resolved(new)]
    diff = store.diff(*(["...".join(sides)] if merge_base else sides), key=key, stats=stats)
    return Diff(**diff.to_dict(limit, offset), offset=offset, limit=limit)
