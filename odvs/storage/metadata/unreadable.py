"""What other engines can write and ODVS cannot read, each refused with its cause."""

import re

from pyiceberg.exceptions import ValidationError
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.schema import index_by_id

from odvs.errors import InputError, StorageError
from odvs.names import quoted
from odvs.storage.files.file_io import UnreadableTableError
from odvs.storage.metadata.table import Table

# What pyiceberg raises for metadata that it cannot load.
METADATA_LOAD_ERRORS = (
    ValidationError,
    ValueError,
    TypeError,
    NotImplementedError,
    FileNotFoundError,
)
_READ_ELSEWHERE_HINT = "Read it with the engine that wrote it."
_REWRITE_HINT = (
    "Rewrite the table's data files with the engine that wrote it, as Spark's rewrite_data_files "
    "does with the option rewrite-all."
)
# Each pattern matches pyiceberg's error for valid metadata, and names the feature behind it.
_CAUSES = {
    r"(?:Unsupported field type: '|Type not recognized: )(\w+)": "a column of type {}",
    r"(?:Unknown format version: |Input tag ')(\d+)": "Iceberg format version {}",
    r"Cannot deserialize bytes, type (\w+)": "a default value of type {}",
    r"(Geo[a-z]+) JSON deserialization": "a default value of type {}",
    r"Multi argument transforms": "a transform of several columns",
    r"blob-metadata\.\d+\.type\s[^\n]*input_value='([^']+)'": "statistics of type {}",
}


def metadata_error(name: str, error: Exception) -> StorageError:
    """Build the error that says why pyiceberg could not load a table's metadata."""
    for pattern, cause in _CAUSES.items():
        if found := re.search(pattern, str(error)):
            has = cause.format(*found.groups()).replace("Geo", "geo")
            return UnreadableTableError(
                f"Table {name} has {has}, which ODVS cannot read.", _READ_ELSEWHERE_HINT
            )
    return StorageError(
        f"The metadata of dataset {name} is missing or damaged: {str(error).splitlines()[0]}",
        "Restore it from a backup of the warehouse.",
    )


def refuse_encrypted(table: Table) -> None:
    """Refuse an encrypted table, whose manifests would otherwise seem damaged."""
    if "encryption.key-id" in table.raw.properties:
        raise InputError(
            f"Table {table.name} is encrypted, which ODVS cannot read.", _READ_ELSEWHERE_HINT
        )


def refuse_beyond_version_2(table: Table) -> None:
    """Refuse to push a table with types or default values of Iceberg format version 3.

    A clone has format version 2, in which other engines would misread them.
    """
    schemas = table.raw.metadata.schemas if table.raw.metadata.format_version > 2 else ()
    for field in (field for schema in schemas for field in index_by_id(schema).values()):
        if field.initial_default is not None or field.field_type.minimum_format_version() > 2:
            raise InputError(
                f"Column {quoted(field.name)} has a type or a default value of Iceberg format "
                "version 3, and a clone has version 2.",
                "Commit its rows to a dataset of their own, and push that.",
            )


def refuse_unreadable(file: DataFile) -> None:
    """Refuse a file that is encrypted, not Parquet, or has equality deletes or deletion vectors."""
    remedy = _REWRITE_HINT
    if file.key_metadata:
        what, remedy = "an encrypted file", _READ_ELSEWHERE_HINT
    elif file.content == DataFileContent.EQUALITY_DELETES:
        what = "equality deletes"
    elif file.file_format == FileFormat.PUFFIN:
        what = "deletion vectors"
    elif file.file_format != FileFormat.PARQUET:
        what = f"a file in the format {file.file_format.value}"
        remedy = f"Set write.format.default to parquet. {remedy}"
    else:
        return
    raise InputError(f"This snapshot has {what}, which ODVS cannot read: {file.file_path}", remedy)
