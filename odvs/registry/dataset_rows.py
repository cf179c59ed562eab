"""Finding, renaming and deleting one dataset's rows in every table of the registry."""

from typing import Any

import sqlalchemy as sa

from odvs.registry.tables import datasets, metadata, usage
from odvs.registry.usage import COMMIT_USAGE_KINDS


def in_namespace(table: sa.Table, namespace: str) -> sa.ColumnElement[bool]:
    """Make the condition that selects a namespace's rows of a registry table."""
    return table.c.namespace == namespace if "namespace" in table.c else sa.true()


def dataset_column(table: sa.Table) -> sa.Column[Any] | None:
    """Return the column of a registry table that holds a dataset's stored name, if it has one."""
    return table.c.name if table is datasets else table.c.get("dataset")


def _follows_dataset(table: sa.Table, namespace: str) -> sa.ColumnElement[bool]:
    """Make the condition for a table's rows that are renamed and deleted with their dataset.

    The uses by saved pipelines and declarations are not: those use a name, whichever dataset comes
    to bear it.
    """
    own = in_namespace(table, namespace)
    return own & usage.c.kind.in_(COMMIT_USAGE_KINDS) if table is usage else own


def forget_rows(connection: sa.Connection, namespace: str, name: str) -> None:
    """Delete a dataset's rows from every table of the registry."""
    for table in reversed(metadata.sorted_tables):
        if (column := dataset_column(table)) is not None:
            connection.execute(
                table.delete().where(_follows_dataset(table, namespace), column == name)
            )


def rename_rows(connection: sa.Connection, namespace: str, old: str, new: str) -> None:
    """Move a dataset's rows to a new name in every table of the registry.

    Rows that are left under the new name give way where a key would clash.
    """
    for table in metadata.sorted_tables:
        if (column := dataset_column(table)) is None:
            continue
        own, moving = _follows_dataset(table, namespace), table.alias()
        rest = [c for c in table.primary_key if c is not column and table is not datasets]
        clashes = sa.exists().where(
            moving.c[column.name] == old,
            *(moving.c[c.name] == c for c in table.c if c.name == "namespace"),
            *(moving.c[c.name] == c for c in rest),
        )
        if len(table.primary_key):
            connection.execute(table.delete().where(own, column == new, clashes))
        connection.execute(table.update().where(own, column == old).values({column: new}))
