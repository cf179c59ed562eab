"""The base class and field types of the registry's models, which validate users' input."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError

from odvs import notebook
from odvs.errors import InputError


def is_storable(text: str) -> bool:
    """Tell whether a database can store a text: it must have no NUL and no lone surrogate."""
    return "\0" not in text and text.encode(errors="ignore").decode() == text


def _require_storable(text: str) -> str:
    if not is_storable(text):
        raise ValueError("it holds characters that are not text")
    return text


def in_utc(time: datetime) -> datetime:
    """Convert a time to UTC. One without a zone is in UTC already: SQLite forgets the zone."""
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


Text = Annotated[str, StringConstraints(max_length=100_000), AfterValidator(_require_storable)]
Name = Annotated[
    str, StringConstraints(min_length=1, max_length=2000), AfterValidator(_require_storable)
]
Word = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=200),
    AfterValidator(_require_storable),
]
Time = Annotated[datetime, AfterValidator(in_utc)]


class RegistryModel(BaseModel):
    """The base of the registry's models, which are frozen and refuse unknown fields."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as values that JSON can hold."""
        return self.model_dump(mode="json")

    def _repr_html_(self) -> str:
        return notebook.model_page(self)

    @classmethod
    def given(cls, fields: Mapping[str, Any]) -> Self:
        """Validate a user's values as this model, or raise InputError for the first mistake.

        The error quotes none of the values.
        """
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ascii(".".join(map(str, problem["loc"])))[1:-1] or "input"
            unknown = problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1
            raise InputError(
                f"The {place} is not valid: {problem['msg'].removeprefix('Value error, ')}.",
                f"The fields are {', '.join(cls.model_fields)}." if unknown else "",
            ) from None
