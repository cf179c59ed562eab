"""The parts of a declaration that have fields of their own."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_validator, model_validator

from odvs.ingest_options import Codec
from odvs_assets.declarations.options import CommitFields

RowsWord = Literal["window", "version", "latest"]


def also_written_as(short_form: Any) -> Callable[[dict[str, Any]], None]:
    """Make the `json_schema_extra` of a field or model whose validator takes a short form too."""

    def widen(schema: dict[str, Any]) -> None:
        long_form = schema.copy()
        schema.clear()
        schema["anyOf"] = [long_form, TypeAdapter(short_form).json_schema()]

    return widen


class Windows(BaseModel):
    """A dataset's partitions by hour, day or month of one column.

    `end` is the start of the first window that is no longer a partition.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    type: Literal["hourly", "daily", "monthly"]
    column: str = Field(min_length=1)
    start: datetime
    end: datetime | None = None
    timezone: str = "UTC"

    @field_validator("start", "end", mode="before", json_schema_input_type=str)
    @classmethod
    def _as_time(cls, given: Any) -> Any:
        """Read a month, a date, or a time without an offset."""
        text = given.isoformat() if isinstance(given, date) else given
        try:
            moment = datetime.fromisoformat(f"{text}-01" if len(text) == len("2024-03") else text)
        except (TypeError, ValueError):
            if given is None:
                return None
            raise ValueError("write it as 2024-03, 2024-03-01 or 2024-03-01 08:00") from None
        if moment.tzinfo is not None:
            raise ValueError("leave out its offset, and give timezone")
        return moment

    @field_validator("timezone")
    @classmethod
    def _known(cls, name: str) -> str:
        """Refuse an unknown time zone."""
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f'"{name}" is no time zone, as Europe/Berlin is') from None
        return name

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        """Refuse ends that are out of order or within a window, and hours that are not in UTC."""
        if self.type == "hourly" and self.timezone != "UTC":
            raise ValueError("hourly windows are in UTC, because local hours repeat in autumn")
        for name, moment in (("start", self.start), ("end", self.end)):
            if moment and self.floor(moment) != moment:
                raise ValueError(f"{name} must be where a window starts: {self.floor(moment)}")
        if self.end is not None and self.end <= self.start:
            raise ValueError("end must be after start")
        return self

    def floor(self, moment: datetime) -> datetime:
        """Round a time down to the start of its window, and drop its zone."""
        day = 1 if self.type == "monthly" else moment.day
        hour = moment.hour if self.type == "hourly" else 0
        return datetime(moment.year, moment.month, day, hour)


class InputRows(BaseModel):
    """Which rows of an input one partition of a derived dataset reads."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, json_schema_extra=also_written_as(RowsWord)
    )

    # None is for an input that is partitioned as the derived dataset is.
    rows: RowsWord | None = None
    column: str | None = None
    lookback: int = Field(default=0, ge=0, le=10_000)
    # The key of the team's own asset that writes the input, with slashes between its parts.
    asset: str | None = Field(default=None, pattern="^[^/]+(/[^/]+)*$")

    @field_validator("asset", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _as_key(cls, given: Any) -> Any:
        """Take an asset, its key, or the list of the key's parts."""
        parts = getattr(getattr(given, "key", given), "path", given)
        return "/".join(map(str, parts)) if isinstance(parts, list | tuple) else given

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        """Take a single word, such as `latest`, as the value of `rows`."""
        return {"rows": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _of_a_window(self) -> Self:
        """Refuse `column` and `lookback` without `rows: window`."""
        if (self.column or self.lookback) and self.rows != "window":
            raise ValueError("column and lookback go with rows: window")
        return self


class Delivery(CommitFields):
    """One entry of a declaration's `deliveries`: a version and its source.

    Its other fields override the declaration's.
    """

    model_config = ConfigDict(extra="forbid")

    version: str
    source: str
    # Dagster's config has no optional literal, so only a declaration can check this on loading.
    compression: Codec | None = None
    engine: Literal["local", "spark"] | None = None

    @field_validator("source", "version")
    @classmethod
    def _not_blank(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("it is empty")
        return text

    @field_validator("version")
    @classmethod
    def _names_a_partition(cls, version: str) -> str:
        """Refuse a version that Dagster would not take as a partition's name."""
        if "..." in version or not version.isprintable():
            raise ValueError('Dagster allows no "..." or control character in a partition\'s name')
        return version
