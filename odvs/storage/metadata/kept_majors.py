"""Schema versions: old majors that a branch keeps, and the numbering of other engines' changes."""

from datetime import UTC, date, datetime

from pydantic import BaseModel, ConfigDict, ValidationError
from pyiceberg.schema import Schema, index_by_id, index_name_by_id

from odvs.errors import damaged_property

# Ends the schema version of a commit whose schema is its branch's alone.
DRAFT = "+draft"
# Begins the table property that describes a kept major. The number follows.
KEPT_MAJOR = "odvs.major."
_FORMAT = 1


class KeptMajorProperty(BaseModel):
    """The table property that says which branch keeps an old major schema, and until when.

    An `ended` major can be read, but takes no more commits.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = _FORMAT
    major: int
    branch: str
    retires: date
    notice: str | None = None
    ended: bool = False

    @property
    def overdue(self) -> bool:
        """Whether the retirement date has passed, in UTC."""
        return self.retires < datetime.now(UTC).date()

    def warning(self, dataset: str) -> str:
        """Return the warning that tells readers when this major retires, or that it has."""
        if self.ended:
            state = f"was retired on {self.retires} and gets no more data"
        elif self.overdue:
            state = f"has passed its retirement date, {self.retires}"
        else:
            state = f"retires on {self.retires}"
        return f"Schema {self.major}.x of {dataset} {state}. {self.notice or ''}".rstrip()


def kept_majors(properties: dict[str, str]) -> dict[int, KeptMajorProperty]:
    """Parse the table properties that describe kept major schemas, by major number."""
    found = {}
    for name, text in sorted(properties.items()):
        if name.startswith(KEPT_MAJOR):
            try:
                kept = KeptMajorProperty.model_validate_json(text)
            except ValidationError:
                kept = None
            if kept is None or kept.format > _FORMAT:
                raise damaged_property(name)
            found[kept.major] = kept
    return found


def major_of(schema_version: str) -> int:
    """Return the major number of a schema version, such as 2 for "2.1"."""
    return int(schema_version.partition(".")[0])


def version_after_alteration(schema_version: str, old: Schema, new: Schema) -> str:
    """Return the schema version after another engine has changed the schema from `old` to `new`.

    A dropped or renamed field raises the major number, and an added or widened one the minor.
    """
    if old.schema_id == new.schema_id:
        return schema_version
    breaks = not index_name_by_id(old).items() <= index_name_by_id(new).items()
    if schema_version.endswith(DRAFT) or not (breaks or _leaf_types(old) != _leaf_types(new)):
        return schema_version
    major, minor = map(int, schema_version.split("."))
    return f"{major + 1}.0" if breaks else f"{major}.{minor + 1}"


def _leaf_types(schema: Schema) -> dict[int, str]:
    fields = index_by_id(schema).values()
    return {f.field_id: str(f.field_type) for f in fields if f.field_type.is_primitive}
