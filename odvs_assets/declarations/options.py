"""The ingest options as pydantic fields, for declarations and for Dagster's run config."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, create_model, field_validator

from odvs.ingest_options import OPTIONS, READ_OPTIONS

# A run names its own version, and commits to main as the user that runs it, when it runs. A
# delivery cannot describe the dataset, and only a run's config can ask for a dry run.
_NOT_SHARED = ("version", "author", "committed_at", "branch", "description", "tags", "dry_run")
_CONTAINERS: dict[Any, Any] = {list: list[str], dict: dict[str, str]}


def fields_for(names: Iterable[str]) -> dict[str, Any]:
    """Describe these options to `create_model`, in types that Dagster's config can express."""
    fields = {}
    for name in names:
        option = OPTIONS[name]
        kind: Any = _CONTAINERS.get(option.kind, option.kind)
        # None leaves a remembered rule as it is.
        default = None if option.remembered else option.default
        annotation = kind | None if default is None else kind
        fields[name] = annotation, Field(default=default, description=option.help)
    return fields


class _OptionFields(BaseModel):
    """The base of the models whose fields are made from the options."""

    @field_validator(
        *(name for name, option in OPTIONS.items() if option.kind is list),
        mode="before",
        check_fields=False,
        json_schema_input_type=list[str] | str | None,
    )
    @classmethod
    def _lone_item(cls, given: Any) -> Any:
        """Take a single text as a list of one."""
        return [given] if isinstance(given, str) else given

    if TYPE_CHECKING:
        # Type checkers cannot see fields that are made at run time.
        def __getattr__(self, name: str) -> Any: ...


ReadFields = create_model("ReadFields", __base__=_OptionFields, **fields_for(READ_OPTIONS))
# The options that a declaration, each of its deliveries and a run's config can all give.
CommitFields = create_model(
    "CommitFields",
    __base__=ReadFields,
    **fields_for(name for name in OPTIONS if name not in (*READ_OPTIONS, *_NOT_SHARED)),
)
