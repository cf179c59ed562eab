"""Changing an Iceberg table as a whole: its comments and properties, its name, and purging it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

from pyiceberg.exceptions import NoSuchTableError, TableAlreadyExistsError
from pyiceberg.schema import Schema
from pyiceberg.table import update

from odvs.errors import NotFoundError, RejectedError
from odvs.names import quoted
from odvs.storage.catalog.table_catalog import TableCatalog
from odvs.storage.files.listing import ListedFile, delete_files, list_files, local_path
from odvs.storage.files.s3_files import in_s3
from odvs.storage.maintenance.gc import OWN_FOLDERS, iceberg_metadata_files
from odvs.storage.maintenance.inventory import Inventory
from odvs.storage.maintenance.orphan_files import TableFolders, remove_if_empty
from odvs.storage.metadata.adoption import shares_files
from odvs.storage.metadata.layout import TableLayout
from odvs.storage.metadata.table import Table
from odvs.storage.write.refs import retry_on_conflict, send_updates

# The property in which Spark and Trino keep a table's comment.
COMMENT = "comment"


@dataclass(frozen=True)
class _LayoutWithProperties(TableLayout):
    """A table layout whose updates also set table properties."""

    table_properties: Mapping[str, str] = field(default_factory=dict)

    def updates(self, make_current: bool) -> list[update.TableUpdate]:
        own = update.SetPropertiesUpdate(updates=dict(self.table_properties))
        return [*super().updates(make_current), own]


def with_comment(layout: TableLayout, comment: str | None) -> TableLayout:
    """Return a layout that also sets the table's comment, if one is given, in the same commit."""
    if comment is None:
        return layout
    parts = {part.name: getattr(layout, part.name) for part in fields(TableLayout)}
    return _LayoutWithProperties(**parts, table_properties={COMMENT: comment})


def with_column_comments(layout: TableLayout, comments: Mapping[str, str]) -> TableLayout:
    """Return a new table's layout with these comments on its columns, by column name."""
    described = (f.model_copy(update={"doc": comments.get(f.name)}) for f in layout.schema.fields)
    return replace(layout, schema=Schema(*described, schema_id=layout.schema.schema_id))


def name_in_use(name: str) -> RejectedError:
    """Build the error for a dataset name that is taken."""
    return RejectedError(
        f"There is a dataset {quoted(name)} already.",
        "Choose another name, or rename or drop that one with odvs table.",
    )


def set_properties(catalog: TableCatalog, name: str, values: Mapping[str, str]) -> Table:
    """Set table properties, trying again after a conflict, and return the table.

    Nothing is committed if it has those values already.
    """

    def attempt() -> Table:
        table = catalog.load(name)
        if values.items() <= table.raw.properties.items():
            return table
        return send_updates(catalog, table, [update.SetPropertiesUpdate(updates=dict(values))])

    return retry_on_conflict(attempt)


def rename_table(catalog: TableCatalog, old: str, new: str) -> None:
    """Rename a table in the Iceberg catalog, from one stored name to another. No file moves."""
    catalog.service.require_versions()
    with catalog.service.errors():
        try:
            catalog.iceberg.rename_table(catalog.identifier(old), catalog.identifier(new))
        except TableAlreadyExistsError as error:
            raise name_in_use(new) from error
        except NoSuchTableError as error:
            raise _gone(old) from error


def purgeable(catalog: TableCatalog, table: Table) -> list[ListedFile]:
    """List the files that a purge deletes. None lies outside the table's folder."""
    files = [file for file in list_files(table.files) if file.path.startswith(OWN_FOLDERS)]
    others = TableFolders(catalog).neighbours(table, thorough=True)
    # The folder of another engine's table may also hold a table of another Iceberg catalog.
    if others or table.is_foreign:
        own = _file_names(table).difference(*map(_file_names, others))
        files = [file for file in files if file.path.rpartition("/")[2] in own]
    if shares_files(table):
        files = [file for file in files if file.path.startswith("metadata/")]
    return files


def purge_table(catalog: TableCatalog, table: Table, files: list[ListedFile]) -> None:
    """Drop a table from the Iceberg catalog, and delete the given files for good."""
    catalog.service.require_versions()
    with catalog.service.errors():
        try:
            catalog.iceberg.drop_table(catalog.identifier(table.name))
        except NoSuchTableError as error:
            raise _gone(table.name) from error
    # The metadata files go first, because gc finishes an interrupted purge once the folder no
    # longer holds a table.
    delete_files(table.files, [file for file in files if ".metadata.json" in file.path])
    delete_files(table.files, [file for file in files if ".metadata.json" not in file.path])
    if not in_s3(table.files.location):
        remove_if_empty(local_path(table.files.location))


def _file_names(table: Table) -> set[str]:
    """Return the names, without folders, of all the files that a table needs."""
    needed = Inventory().take(table, table.snapshots.values()).files
    sidecars = (path for path, _ in table.commit_metadata_files.values())
    return {
        location.rpartition("/")[2]
        for location in (*needed, *sidecars, *iceberg_metadata_files(table))
    }


def _gone(name: str) -> NotFoundError:
    """Build the error for a table that someone else has just renamed or dropped."""
    return NotFoundError(f"Table {quoted(name)} has just been renamed or dropped by someone else.")
