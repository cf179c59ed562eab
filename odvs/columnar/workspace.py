"""Where one operation keeps its arrays: in memory up to a budget, then in files."""

import errno
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow as pa

from odvs.columnar.exact import text_bytes
from odvs.columnar.indices import Indices
from odvs.progress import Advance, progress_bar

# The memory that indices take for each row, at the peak of comparing a version with a parent of its
# size.
_INDEX_BYTES = 96

# The lowest and the highest byte.
ByteRange = tuple[int, int]


class Piece:
    """One stretch of one column, wherever it is kept."""

    def load(self) -> pa.Array:
        """Return the values as an array, reading or computing them if need be."""
        raise NotImplementedError

    def release(self) -> None:
        """Free whatever `load` can make again."""

    def excerpt(self, rows: Indices) -> pa.Array:
        """Load the values at these ascending positions, and free the others."""
        taken = self.load().take(rows)
        self.release()
        return taken

    def byte_range(self) -> ByteRange:
        """Find the lowest and highest byte in a piece of text.

        That can rule a whole piece out, and a piece that was spilled knows it without a load.
        """
        return _byte_range(self.load())


class MemoryPiece(Piece):
    """A piece that is held in memory."""

    def __init__(self, array: pa.Array) -> None:
        self._array = array

    def load(self) -> pa.Array:
        return self._array


class FilePiece(Piece):
    """A piece that is a column of a batch in an Arrow file.

    The file is mapped for each use, so that its pages leave with the array.
    """

    def __init__(self, path: Path, batch: int = 0, column: int = 0) -> None:
        self._path, self._batch, self._column = path, batch, column

    def load(self) -> pa.Array:
        with pa.memory_map(str(self._path)) as file:
            return pa.ipc.open_file(file).get_batch(self._batch).column(self._column)


class ComputedPiece(Piece):
    """A piece that a function makes again for each use."""

    def __init__(self, make: Callable[[], pa.Array]) -> None:
        self._make = make

    def load(self) -> pa.Array:
        return self._make()


class LazyPiece(Piece):
    """A piece that is read at its first use, and then kept until it is released."""

    def __init__(self, read: Callable[[], pa.Array], workspace: "Workspace") -> None:
        self._read, self._workspace = read, workspace
        self._lock = threading.Lock()
        self._kept: Piece | None = None

    def load(self) -> pa.Array:
        with self._lock:
            if self._kept is None:
                self._kept = self._workspace.keep(self._read())
            return self._kept.load()

    def release(self) -> None:
        with self._lock:
            self._kept = None


class _Movable(Piece):
    """A piece that is in memory, or in a file once the workspace needs that memory."""

    def __init__(self, piece: Piece, known: ByteRange | None = None) -> None:
        self.piece, self._known = piece, known

    def load(self) -> pa.Array:
        return self.piece.load()

    def byte_range(self) -> ByteRange:
        self._known = self._known or self.piece.byte_range()
        return self._known


class Excerpt(LazyPiece):
    """A piece made of some rows of another. Once read, they are never released."""

    def __init__(self, whole: Piece, rows: Indices, workspace: "Workspace") -> None:
        super().__init__(lambda: whole.excerpt(rows), workspace)

    def release(self) -> None:
        pass


class Workspace:
    """The scratch space of one operation: memory up to a limit, then a temporary folder.

    It also makes the operation's progress bars.
    """

    def __init__(self, parent: Path, memory_limit: int, progress: bool = False) -> None:
        self._parent, self.memory_limit = parent, memory_limit
        self._progress = progress
        # Only half is for arrays. The other half is for the blocks in flight and the row indices.
        self._room = memory_limit // 2
        # The lock is re-entrant, because a collected piece gives its room back in whichever thread
        # is running.
        self._lock = threading.RLock()
        self._folder: Path | None = None
        self._in_memory: weakref.WeakSet[_Movable] = weakref.WeakSet()

    def keep(self, array: pa.Array) -> Piece:
        """Keep an array in memory if there is room, and else in a file."""
        size = array.nbytes
        with self._lock:
            if size <= self._room:
                self._room -= size
                held = MemoryPiece(array)
                weakref.finalize(held, self._give_back, size)
                self._in_memory.add(movable := _Movable(held))
                return movable
        known = _byte_range(array) if pa.types.is_string(array.type) else None
        return _Movable(self._spill(array), known)

    def make_room_for(self, rows: int) -> None:
        """Move arrays to files, by as much as this many rows' indices exceed half the limit."""
        lacking = rows * _INDEX_BYTES - self.memory_limit // 2
        if lacking <= 0:
            return
        with self._lock:
            movables = list(self._in_memory)
        for movable in movables:
            if lacking > 0:
                lacking -= (array := movable.load()).nbytes
                movable.piece = self._spill(array)
                self._in_memory.discard(movable)
        pa.default_memory_pool().release_unused()

    def _spill(self, array: pa.Array) -> Piece:
        """Write an array to a file, which is removed once the returned piece is unused."""
        path = self.new_path(".arrow")
        batch = pa.record_batch([array], names=["values"])
        with pa.ipc.new_file(str(path), batch.schema) as writer:
            writer.write_batch(batch)
        stored = FilePiece(path)
        weakref.finalize(stored, self._remove, path)
        return stored

    def new_path(self, suffix: str) -> Path:
        """Return an unused path for a temporary file, which is removed with this workspace."""
        with self._lock:
            if self._folder is None:
                self._folder = _folder_in(self._parent)
                weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        return self._folder / f"{uuid.uuid4().hex}{suffix}"

    def shared_folder(self) -> Path:
        """Return the folder for temporary files that outlast this workspace."""
        self._parent.mkdir(parents=True, exist_ok=True)
        return self._parent

    def track(self, label: str, total: float) -> AbstractContextManager[Advance]:
        """Show a progress bar, if progress is on. The context gives a function that advances it."""
        return progress_bar(label, total, self._progress)

    def _give_back(self, size: int) -> None:
        """Count the memory of a collected piece as free again."""
        with self._lock:
            self._room += size

    def _remove(self, path: Path) -> None:
        """Delete the file of a collected piece."""
        # This is a method, so that the folder outlives every piece in it.
        path.unlink(missing_ok=True)


def _byte_range(text: pa.Array) -> ByteRange:
    """Find the lowest and the highest byte in a string array."""
    content = text_bytes(text)
    return int(content.min(initial=255)), int(content.max(initial=0))


def _folder_in(parent: Path) -> Path:
    """Create a temporary folder in `parent`, or else in the system's temporary folder.

    The second lets a store with a read-only home be read.
    """
    try:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=parent))
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        return Path(tempfile.mkdtemp(prefix="odvs-"))
