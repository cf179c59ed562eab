"""What a dataset remembers about how its sources are read."""

from pydantic import BaseModel, ConfigDict


class ReadRules(BaseModel):
    model_config = ConfigDict(frozen=True)

    null_values: tuple[str, ...] = ()
    delimiter: str | None = None
    quote: str | None = None
    escape: str | None = None
    encoding: str | None = None
    header: bool = True
    header_row: int | None = None
    first_row: int | None = None
    footer_rows: int | None = None
    sheet: str | None = None
    member: str | None = None
    records_key: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    # By stored name. `*` is the type of every other column.
    types: dict[str, str] = {}
    # By stored name: `point`, `comma` or a date format, as given or as a file settled it.
    formats: dict[str, str] = {}
