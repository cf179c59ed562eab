"""The base class of every operation's result, which gives its JSON and its table in a notebook."""

from typing import Annotated, Any, ClassVar, NoReturn, Self, TypeVar

from pydantic import BaseModel, ConfigDict, PlainSerializer

from odvs import notebook
from odvs.names import counted

# A snapshot id is text in JSON, because many parsers would round a 64-bit number.
SnapshotId = Annotated[int, PlainSerializer(str, when_used="json")]


class Result(BaseModel):
    """The immutable result of an operation, which can be turned into JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    # The fields that a notebook shows for a list of these results. By default it shows all.
    listed_fields: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON values, as `--json` prints it. Snapshot ids are strings."""
        return self.model_dump(mode="json")

    def _repr_html_(self) -> str:
        return notebook.model_page(self)


class Unpicklable:
    """The base class of results that hold open tables, and with them the keys to their files.

    `pickle` would fail on them anyway, but dill and cloudpickle would write the keys out.
    """

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"A {type(self).__name__} cannot be pickled. Pickle its rows as Arrow.")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


Model = TypeVar("Model", bound=BaseModel)


class ResultList(list[Model]):
    """A list of results, which shows as a table in a notebook. So does a slice of it."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return ResultList(found) if isinstance(index, slice) else found

    def _repr_html_(self) -> str | None:
        # Its owner may have added anything to it. None makes a notebook show the plain list.
        if len(set(map(type, self))) != 1 or not isinstance(first := self[0], BaseModel):
            return None
        rows = notebook.model_table(self, getattr(first, "listed_fields", ()))
        return notebook.page(type(first).__name__, counted(len(self), "row"), rows)
