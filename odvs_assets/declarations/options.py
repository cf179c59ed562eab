"""The ingest options, as a declaration or a run config gives them."""

from pydantic import BaseModel, Field


class ReadFields(BaseModel):
    """The names are those of `Dataset.ingest`. None leaves a remembered rule as it is."""

    source_type: str | None = Field(
        default=None, description="csv, json, jsonl, parquet, arrow, orc or excel."
    )
    null_values: list[str] | None = Field(default=None, description="Words to read as null.")
    delimiter: str | None = Field(default=None, description="Of a CSV source.")
    quote: str | None = Field(default=None, description="What encloses a CSV cell, or none.")
    escape: str | None = Field(default=None, description="What escapes a quote in a CSV cell.")
    encoding: str | None = Field(default=None, description="Of a text source.")
    header: bool | None = Field(default=None, description="False if no line names the columns.")
    header_row: int | None = Field(default=None, description="The line of the header, from 1.")
    first_row: int | None = Field(default=None, description="The line of the first row of data.")
    footer_rows: int | None = Field(default=None, description="How many last rows are notes.")
    sheet: str | None = Field(default=None, description="The sheet of a workbook.")
    member: str | None = Field(default=None, description="The file in a zip archive, or a glob.")
    records_key: str | None = Field(default=None, description="Where a JSON object has its rows.")
    decimal: str | None = Field(default=None, description="The decimal mark: point or comma.")
    date_format: str | None = Field(default=None, description="Of dates, as in %d/%m/%Y.")
    types: dict[str, str] | None = Field(default=None, description="A type for each column named.")
    formats: dict[str, str] | None = Field(
        default=None, description="A date format, point or comma for each column named."
    )


class CommitFields(ReadFields):
    """The names are those of `Dataset.ingest`. None leaves a remembered rule as it is."""

    message: str | None = Field(default=None, description="The commit's message.")
    key: list[str] | None = Field(default=None, description="The columns that identify a row.")
    contract: str | None = Field(default=None, description="A JSON or YAML contract file.")
    incremental: bool = Field(default=False, description="Add to the head; do not replace it.")
    newest_by: str | None = Field(
        default=None, description="The column that picks the newest of the rows with one key."
    )
    allow_breaking: bool = Field(default=False, description="Let columns go or change type.")
    allow_shrink: bool = Field(default=False, description="Let a partition empty, or halve.")
    partition_columns: list[str] | None = Field(
        default=None, description="Iceberg partitioning, such as month(event_date)."
    )
    sort_columns: list[str] | None = Field(default=None, description="The order of the rows.")
    compression: str | None = Field(default=None, description="zstd, snappy, gzip or none.")
    transform: bool | None = Field(default=None, description="False keeps text as it is.")
    trim_text: bool | None = Field(default=None, description="Trim text of any format, or none.")
    keep_duplicates: bool | None = Field(default=None, description="Keep equal rows.")
    engine: str | None = Field(default=None, description="local or spark. By default local.")
    skip_benchmark: bool = Field(default=False, description="Do not compare the codecs.")
