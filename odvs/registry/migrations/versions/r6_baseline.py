"""Create the registry of the first release, which is in format 6."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = None

_TEXTS = (
    *("publisher", "contact", "license", "source", "ol_namespace", "ol_name", "source_key"),
    *("search_name", "search_labels", "search_columns", "search_text"),
    *("table_id", "schema_version"),
)
_JSON = ("column_descriptions", "sample_rows", "constraints", "terms", "schema_fields", "row_key")


def upgrade() -> None:
    """Create the registry's tables as they were in format 6."""
    op.create_table(
        "odvs_datasets",
        sa.Column("id", sa.Uuid, primary_key=True),
        sa.Column("namespace", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("display_name", sa.Text, nullable=False),
        sa.Column("description", sa.Text),
        sa.Column("tags", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sequence_number", sa.BigInteger, nullable=False),
        sa.Column("snapshot_id", sa.BigInteger),
        sa.Column("version", sa.Text),
        sa.Column("row_count", sa.BigInteger),
        sa.Column("external", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("hidden", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("revision", sa.Integer, nullable=False, server_default="1"),
        sa.Column("size_bytes", sa.BigInteger),
        sa.Column("committed_at", sa.DateTime(timezone=True)),
        *(sa.Column(name, sa.Text) for name in _TEXTS),
        *(sa.Column(name, sa.JSON) for name in _JSON),
        sa.UniqueConstraint("namespace", "name", name="odvs_datasets_name"),
    )
    op.create_index("odvs_datasets_source", "odvs_datasets", ["source_key"])
    op.create_table(
        "odvs_labels",
        *_keys("namespace", "dataset", "kind", "folded"),
        sa.Column("shown", sa.Text, nullable=False),
    )
    op.create_index("odvs_labels_folded", "odvs_labels", ["namespace", "kind", "folded"])
    op.create_table(
        "odvs_glossary",
        *_keys("namespace", "folded"),
        sa.Column("term", sa.Text, nullable=False),
        sa.Column("definition", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
    )
    op.create_table(
        "odvs_commit_counts",
        *_keys("namespace", "dataset"),
        sa.Column("counts", sa.JSON, nullable=False),
    )
    op.create_table(
        "odvs_loads",
        *_keys("namespace", "dataset", "uri"),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("table_id", sa.Text),
    )
    op.create_table(
        "odvs_usage",
        *_keys("namespace", "dataset", "pipeline", "kind", "role", "revision"),
        sa.Column("columns", sa.JSON),
    )
    op.create_table(
        "odvs_derivations",
        *_keys("namespace", "dataset"),
        sa.Column("snapshot_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("derived_id", sa.BigInteger, primary_key=True, autoincrement=False),
    )
    op.create_index("odvs_derivations_derived", "odvs_derivations", ["derived_id"])
    op.create_table(
        "odvs_locations",
        *_keys("namespace", "dataset", "schema_version", "partition"),
        sa.Column("table_name", sa.Text),
        sa.Column("snapshot_id", sa.BigInteger),
        sa.Column("metadata_location", sa.Text),
        sa.Column("data_files", sa.JSON, nullable=False),
        sa.Column("delete_files", sa.JSON, nullable=False),
    )
    op.create_table(
        "odvs_pipelines",
        *_keys("namespace", "key"),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("definition", sa.JSON, nullable=False),
        sa.Column("upstream", sa.JSON, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_by", sa.Text),
        sa.Column("scheduled_until", sa.DateTime(timezone=True), nullable=False),
        sa.Column("checked_at", sa.DateTime(timezone=True)),
    )
    op.create_table(
        "odvs_pipeline_runs",
        *_keys("namespace", "pipeline"),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("trigger", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True)),
        sa.Column("alive_at", sa.DateTime(timezone=True)),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.Column("waiting_for", sa.JSON, nullable=False),
        sa.Column("inputs", sa.JSON, nullable=False),
        sa.Column("outputs", sa.JSON, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("dagster_run_id", sa.Text),
    )
    op.create_table(
        "odvs_pipeline_run_counts",
        *_keys("namespace", "pipeline", "outcome"),
        sa.Column("runs", sa.Integer, nullable=False),
    )


def _keys(*names: str) -> list[sa.Column[str]]:
    """Make text columns of these names that belong to the primary key."""
    return [sa.Column(name, sa.Text, primary_key=True) for name in names]
