"""`table create`: a dataset whose first version has columns and no rows."""

from collections.abc import Sequence

from odvs.backend import Backend
from odvs.commit.transaction import TransactionOptions
from odvs.errors import InputError
from odvs.ingest.candidate import refuse_unsortable
from odvs.names import quoted, require_column
from odvs.storage.maintenance.lifecycle import name_in_use
from odvs.storage.metadata.commit_metadata import DatasetConfig
from odvs.storage.metadata.head import Head
from odvs.storage.metadata.partitioning import PartitionColumn
from odvs.storage.metadata.schemas import Column, arrow_schema
from odvs.storage.metadata.table import MAIN
from odvs.storage.read.snapshot_reader import SnapshotReader
from odvs.tables.commit import TablePlan, commit_definition
from odvs.tables.definition import TableDefinition, as_list
from odvs.tables.results import TableCommit


def create(
    backend: Backend,
    dataset: str,
    definition: TableDefinition,
    partition_by: Sequence[str],
    sort_by: Sequence[str],
    key: Sequence[str] | None,
    comment: str | None,
    options: TransactionOptions,
) -> TableCommit:
    """Create a dataset whose first commit has the defined columns and no rows.

    A name that is taken is refused.
    """
    columns = definition.columns
    names = [column.name for column in columns]

    def bound(given: Sequence[str], flag: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(require_column(n, names, names, flag) for n in as_list(given)))

    rules = DatasetConfig(
        key=bound(definition.key if key is None else key, "--key"),
        contract=definition.contract,
        metadata=definition.metadata,
        partition_columns=tuple(
            dict.fromkeys(str(partition_field(text, columns)) for text in as_list(partition_by))
        ),
        sort_columns=bound(sort_by, "--sort-by"),
    )
    refuse_unsortable(rules.sort_columns, arrow_schema(columns))
    refuse_revision(backend, dataset)
    backend.catalog.refuse_unknown_namespace(dataset)

    def plan_for(head: Head, _: SnapshotReader | None) -> TablePlan:
        if head.table is not None:
            raise name_in_use(head.table.display_name)
        return TablePlan(columns, rules, "Create the table", column_comments=definition.comments)

    return commit_definition(backend, dataset, "create", MAIN, comment, options, plan_for)


def partition_field(text: str, columns: Sequence[Column]) -> PartitionColumn:
    """Parse a partition field, such as `day(time)`, and check that it suits its column's type."""
    names = [column.name for column in columns]
    part = PartitionColumn.parse(text, names, [column.label for column in columns])
    part.check(columns[names.index(part.column)].type)
    return part


def refuse_revision(backend: Backend, name: str) -> None:
    """Refuse a new dataset's name that reads as `DATASET@REVISION` of an existing one.

    The new dataset could never be read, since the revision would be found first.
    """
    dataset = name.rpartition("@")[0]
    if dataset.strip() and backend.catalog.find(dataset):
        raise InputError(
            f"{quoted(name)} reads as a revision of dataset {quoted(dataset)}.",
            "Choose a name without @.",
        )
