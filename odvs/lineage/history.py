"""Sending a dataset's events again."""

from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

from odvs.errors import InputError, StorageError
from odvs.lineage.destination import is_configured
from odvs.lineage.facts import stamp_of
from odvs.progress import progress_bar
from odvs.settings import Settings
from odvs.storage.catalog.table_catalog import TableCatalog


@dataclass(frozen=True)
class LineageSent:
    """The result of sending a dataset's history to the lineage back end.

    Each snapshot is one run, of a START and a COMPLETE event.
    """

    dataset: str
    snapshots: int
    events: int

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as a dictionary, for JSON."""
        return asdict(self)


def send_history(
    settings: Settings, catalog: TableCatalog, dataset: str, progress: bool
) -> LineageSent:
    """Send the lineage events of every snapshot of a dataset, on any branch.

    The oldest goes first, since a back end takes the last for the current one.
    """
    if not is_configured():
        raise InputError(
            "There is no lineage back end to send to.",
            "Set OPENLINEAGE_URL or write an openlineage.yml, and unset OPENLINEAGE_DISABLED.",
        )
    from odvs.lineage.client import LineageClient, UndeliveredError
    from odvs.lineage.events import CommitEvents

    table = catalog.load(dataset)
    snapshots = sorted(table.snapshots.values(), key=lambda s: (s.raw.sequence_number or 0, s.time))
    try:
        # The events are sent in this thread and with the transport's own timeouts, because here
        # waiting is the point.
        with (
            closing(LineageClient()) as client,
            progress_bar("Sending", len(snapshots), progress) as add,
        ):
            for snapshot in snapshots:
                events = CommitEvents(settings, catalog, table.name, stamp_of(settings, snapshot))
                client.emit(events.start())
                client.emit(events.committed(snapshot))
                add(1)
    except UndeliveredError as error:
        raise StorageError(
            f"The lineage back end did not take the events of {table.name}: {error}.",
            "Check the back end and the OpenLineage settings, and run the command again.",
        ) from None
    return LineageSent(table.display_name, len(snapshots), 2 * len(snapshots))
