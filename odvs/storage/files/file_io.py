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


class WarehouseIO(PyArrowFileIO):
    """Syncs local files as they close. The catalog syncs its pointer, so they must be there."""

    def __init__(self, properties: Properties) -> None:
        super().__init__(properties)
        self._s3 = S3Files(properties)

    def new_input(self, location: str) -> InputFile:  # type: ignore[override]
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
    def create(self, overwrite: bool = False) -> OutputStream:
        _, _, path = PyArrowFileIO.parse_location(self.location)
        make_folder(Path(path).parent)
        return _SyncedFile(io.FileIO(path, "w" if overwrite else "x"))


class _SyncedFile(io.BufferedWriter):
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


class UnreadableTableError(StorageError):
    """The table is sound, but has something that ODVS cannot load."""
