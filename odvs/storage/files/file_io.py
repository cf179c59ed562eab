"""How pyiceberg and ODVS reach the warehouse: files on a disk, or objects in a bucket."""

import io
import os
from pathlib import Path

from pyiceberg.io import PY_IO_IMPL, InputFile, OutputFile, OutputStream
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from pyiceberg.typedef import Properties

from odvs.errors import StorageError
from odvs.io.files import make_folder, sync_folder
from odvs.storage.files.s3_files import S3File, S3Files, in_s3


class UnreadableTableError(StorageError):
    """An error for a valid table that uses a feature which ODVS cannot load."""


class WarehouseIO(PyArrowFileIO):
    """The FileIO for the warehouse, which uses ODVS's S3 client and syncs local files to disk.

    The Iceberg catalog syncs its pointer, so the files that it points to must be on disk first.
    """

    def __init__(self, properties: Properties) -> None:
        super().__init__(properties)
        self._s3 = S3Files(properties)

    def new_input(self, location: str) -> InputFile:  # type: ignore[override]
        """Return a file for reading, and refuse one on a file system that cannot be opened."""
        if in_s3(location):
            return S3File(location, self._s3)
        try:
            # This only sets the file system up.
            return super().new_input(location)
        except (TypeError, ValueError, ImportError, OSError) as error:
            raise UnreadableTableError(
                f"{location} lies on a file system that ODVS cannot open.",
                "Read the table with the engine that wrote it.",
            ) from error

    def new_output(self, location: str) -> OutputFile:  # type: ignore[override]
        """Return a file for writing. A local one is synced to disk when it is closed."""
        if in_s3(location):
            return S3File(location, self._s3)
        scheme, host, path = self.parse_location(location, self.properties)
        if scheme != "file":
            return super().new_output(location)
        return _DurableOutput(location, path, self.fs_by_scheme(scheme, host))

    def delete(self, location: str | InputFile | OutputFile) -> None:
        location = location if isinstance(location, str) else location.location
        if in_s3(location):
            self._s3.delete(location)
        else:
            super().delete(location)


USE_WAREHOUSE_IO = {PY_IO_IMPL: f"{WarehouseIO.__module__}.{WarehouseIO.__name__}"}


class _DurableOutput(PyArrowFile):
    """A local output file that creates its folder, and is synced to disk when it closes."""

    def create(self, overwrite: bool = False) -> OutputStream:
        _, _, path = PyArrowFileIO.parse_location(self.location)
        make_folder(Path(path).parent)
        return _SyncedFile(io.FileIO(path, "w" if overwrite else "x"))


class _SyncedFile(io.BufferedWriter):
    """A stream that syncs its file and folder on closing, and deletes the file if that fails."""

    def close(self) -> None:
        if self.closed:
            return
        try:
            self.flush()
            os.fsync(self.fileno())
            sync_folder(Path(self.name).parent)
        except OSError:
            # Only the catalog knows the name of a metadata file, so nobody else could remove it.
            Path(self.name).unlink(missing_ok=True)
            raise
        finally:
            super().close()
