"""Create the record of what each partition was last loaded from, and redact external sources."""

import sqlalchemy as sa
from alembic import op

from odvs.registry.records import fold_for_search, source_columns

revision = "7"
down_revision = "6"


def upgrade() -> None:
    """Bring the registry from format 6 to format 7."""
    op.create_table(
        "odvs_receipts",
        sa.Column("namespace", sa.Text, primary_key=True),
        sa.Column("dataset", sa.Text, primary_key=True),
        sa.Column("partition_key", sa.Text, primary_key=True),
        sa.Column("table_id", sa.Text, nullable=False),
        sa.Column("receipt", sa.JSON, nullable=False),
    )
    _redact_sources()


def _redact_sources() -> None:
    """Remove the URL parameters that format 6 kept in external sources and in their identities."""
    connection, found = op.get_bind(), sa.MetaData()
    datasets = sa.Table("odvs_datasets", found, autoload_with=connection)
    derivations = sa.Table("odvs_derivations", found, autoload_with=connection)
    for row in connection.execute(datasets.select().where(datasets.c.external)).all():
        new = source_columns(row.source)
        if (new["source"], new["source_key"]) == (row.source, row.source_key):
            continue
        text = (row.search_text or "").replace(
            fold_for_search(row.source), fold_for_search(new["source"])
        )
        update = datasets.update().where(datasets.c.id == row.id)
        connection.execute(update.values(**new, search_text=text))
        # The commits that read the source are indexed under its key. Two may now have one key.
        own = derivations.c.namespace == row.namespace
        keys = derivations.c.dataset.in_(f"source:{k}" for k in (row.source_key, new["source_key"]))
        readers = connection.execute(derivations.select().where(own, keys)).mappings().all()
        connection.execute(derivations.delete().where(own, keys))
        for reader in {reader["derived_id"]: reader for reader in readers}.values():
            moved = {**reader, "dataset": f"source:{new['source_key']}"}
            connection.execute(derivations.insert().values(moved))
