"""The SQL tables of the registry's database. A change here needs a migration."""

import sqlalchemy as sa

REVISION = "7"
# The database may be shared. Dagster, for one, has a table called alembic_version.
VERSION_TABLE = "odvs_alembic_version"
metadata = sa.MetaData()
datasets = sa.Table(
    "odvs_datasets",
    metadata,
    sa.Column("id", sa.Uuid, primary_key=True),
    sa.Column("namespace", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("display_name", sa.Text, nullable=False),
    sa.Column("description", sa.Text),
    sa.Column("tags", sa.JSON, nullable=False),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("external", sa.Boolean, nullable=False, server_default=sa.false()),
    # A hidden entry's table is dropped, and may come back.
    sa.Column("hidden", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("revision", sa.Integer, nullable=False, server_default="1"),
    sa.Column("publisher", sa.Text),
    sa.Column("contact", sa.Text),
    sa.Column("license", sa.Text),
    sa.Column("column_descriptions", sa.JSON),
    sa.Column("sample_rows", sa.JSON),
    sa.Column("constraints", sa.JSON),
    sa.Column("terms", sa.JSON),
    sa.Column("source", sa.Text),
    sa.Column("ol_namespace", sa.Text),
    sa.Column("ol_name", sa.Text),
    # This is a hash of the two columns above, which can be too long for a PostgreSQL index.
    sa.Column("source_key", sa.Text),
    sa.Column("schema_fields", sa.JSON),
    # The search columns are folded in Python, since the two databases disagree on case beyond
    # ASCII.
    sa.Column("search_name", sa.Text),
    sa.Column("search_labels", sa.Text),
    sa.Column("search_columns", sa.Text),
    sa.Column("search_text", sa.Text),
    # The rest is an index of the head of main.
    sa.Column("table_id", sa.Text),
    sa.Column("row_key", sa.JSON),
    sa.Column("schema_version", sa.Text),
    sa.Column("size_bytes", sa.BigInteger),
    sa.Column("committed_at", sa.DateTime(timezone=True)),
    sa.Column("sequence_number", sa.BigInteger, nullable=False),
    sa.Column("snapshot_id", sa.BigInteger),
    sa.Column("version", sa.Text),
    sa.Column("row_count", sa.BigInteger),
    sa.UniqueConstraint("namespace", "name", name="odvs_datasets_name"),
    sa.Index("odvs_datasets_source", "source_key"),
)
# The tags, columns and terms that a search can ask for exactly. They are derived from the entries.
labels = sa.Table(
    "odvs_labels",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("dataset", sa.Text, primary_key=True),
    # The kind is tag, column or term.
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("folded", sa.Text, primary_key=True),
    sa.Column("shown", sa.Text, nullable=False),
    sa.Index("odvs_labels_folded", "namespace", "kind", "folded"),
)
glossary = sa.Table(
    "odvs_glossary",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("folded", sa.Text, primary_key=True),
    sa.Column("term", sa.Text, nullable=False),
    sa.Column("definition", sa.Text, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
)
commit_counts = sa.Table(
    "odvs_commit_counts",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("counts", sa.JSON, nullable=False),
)
loads = sa.Table(
    "odvs_loads",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("uri", sa.Text, primary_key=True),
    sa.Column("stamp", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    # The Iceberg table that the file last went into, if any.
    sa.Column("table_id", sa.Text),
)
receipts = sa.Table(
    "odvs_receipts",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("partition_key", sa.Text, primary_key=True),
    sa.Column("table_id", sa.Text, nullable=False),
    sa.Column("receipt", sa.JSON, nullable=False),
)
pipelines = sa.Table(
    "odvs_pipelines",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    # The definition has its own format number.
    sa.Column("definition", sa.JSON, nullable=False),
    # This is derived from the definition, so that a listing parses no SQL.
    sa.Column("upstream", sa.JSON, nullable=False),
    sa.Column("paused", sa.Boolean, nullable=False),
    sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("updated_by", sa.Text),
    # The schedule's times up to this one are dealt with.
    sa.Column("scheduled_until", sa.DateTime(timezone=True), nullable=False),
    sa.Column("checked_at", sa.DateTime(timezone=True)),
)
runs = sa.Table(
    "odvs_pipeline_runs",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("pipeline", sa.Text, primary_key=True),
    # Counts a pipeline's runs, and so orders them whatever the clocks say.
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("trigger", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("started_at", sa.DateTime(timezone=True)),
    # When its process last said that it was at work.
    sa.Column("alive_at", sa.DateTime(timezone=True)),
    sa.Column("ended_at", sa.DateTime(timezone=True)),
    sa.Column("waiting_for", sa.JSON, nullable=False),
    sa.Column("inputs", sa.JSON, nullable=False),
    sa.Column("outputs", sa.JSON, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("dagster_run_id", sa.Text),
)
# The totals are stored apart, since only the newest runs are kept.
run_counts = sa.Table(
    "odvs_pipeline_run_counts",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("outcome", sa.Text, primary_key=True),
    sa.Column("runs", sa.Integer, nullable=False),
)
usage = sa.Table(
    "odvs_usage",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("role", sa.Text, primary_key=True),
    # What follows the @ of a revision. Empty for the head of main.
    sa.Column("revision", sa.Text, primary_key=True),
    # Null stands for all the columns.
    sa.Column("columns", sa.JSON(none_as_null=True)),
)
# A row for each snapshot that a query read, and one for the snapshot that it made, whose two ids
# are equal. So each dataset's name stands in `dataset` alone, where a rename finds it.
# A source that a commit read has a row too, under its `origin_name` and with the snapshot id 0.
derivations = sa.Table(
    "odvs_derivations",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("snapshot_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("derived_id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Index("odvs_derivations_derived", "derived_id"),
)
locations = sa.Table(
    "odvs_locations",
    metadata,
    sa.Column("namespace", sa.Text, primary_key=True),
    sa.Column("dataset", sa.Text, primary_key=True),
    sa.Column("schema_version", sa.Text, primary_key=True),
    # Empty for the whole dataset.
    sa.Column("partition", sa.Text, primary_key=True),
    sa.Column("table_name", sa.Text),
    sa.Column("snapshot_id", sa.BigInteger),
    sa.Column("metadata_location", sa.Text),
    sa.Column("data_files", sa.JSON, nullable=False),
    sa.Column("delete_files", sa.JSON, nullable=False),
)
