"""The base class of every operation's result, which gives its JSON."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer

# Text in JSON, where a 64-bit number would be rounded.
SnapshotId = Annotated[int, PlainSerializer(str, when_used="json")]


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")
