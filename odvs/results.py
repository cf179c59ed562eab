"""The base class of every operation's result, which gives its JSON."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer

# A snapshot id is text in JSON, because many parsers would round a 64-bit number.
SnapshotId = Annotated[int, PlainSerializer(str, when_used="json")]


class Result(BaseModel):
    """The immutable result of an operation, which can be turned into JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON values, as `--json` prints it. Snapshot ids are strings."""
        return self.model_dump(mode="json")
