"""Writing a local file atomically, and locking a folder against other processes."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from odvs.errors import InputError, StorageError

# The names of unfinished files, as a glob. Only a process that is killed leaves one behind.
PARTIAL_FILES = ".odvs-*.partial"
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL)
_NO_FOLDER_SYNC = (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOTSUP)


@contextmanager
def atomic_write(
    path: Path, *, durable: bool = True, overwrite: bool = True, staging: Path | None = None
) -> Iterator[IO[bytes]]:
    """Open a new file that takes the place of `path` when the block ends without an error.

    Missing folders are made, and a file that is replaced passes on its permissions. A symbolic
    link is replaced and not followed, since others may write to a remote's folder. Failures are
    raised as OSError. For a path that a user named, call `write_user_file`.

    Args:
        path: Where the finished file goes.
        durable: Sync the file and its folder, so that it survives a power cut. A cache that
            checks its entries can do without.
        overwrite: If false, raise FileExistsError when `path` exists. One of several racing
            writers succeeds.
        staging: The folder for the unfinished file, on the same file system as `path`.
    """
    partial, mode = partial_path(staging or path.parent), _permissions(path)
    make_folder(path.parent)
    make_folder(partial.parent)

    def create(name: str, flags: int) -> int:
        # The new content of a private file is private from its first byte.
        return os.open(name, flags, 0o666 if mode is None else mode)

    try:
        with open(partial, "xb", opener=create) as file:
            yield file
            file.flush()
            # The umask may have taken bits away.
            if mode is not None and mode != _permissions(partial):
                partial.chmod(mode)
            if durable:
                os.fsync(file.fileno())
        if overwrite:
            partial.replace(path)
        else:
            _move_to_new_name(partial, path)
        if durable:
            sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def write_user_file(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that a user named atomically, following symbolic links as an editor would."""
    with reporting_write_errors(path):
        real = Path(os.path.realpath(path))
        if real.exists() and not real.is_file():
            raise InputError(f"{path} is not a regular file.", "Name a file.")
        with atomic_write(real) as file:
            yield file


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    """Turn an OSError into a StorageError that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"{path} cannot be written: {error.strerror or error}.") from error


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on a folder, waiting for any other process or thread that has it.

    The lock is on the folder itself, so no lock file appears in a user's project, and the system
    frees it when its holder is killed. Windows and some network file systems cannot lock a
    folder, and there the block runs without the lock.
    """
    with ExitStack() as held:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            held.callback(os.close, descriptor)
            lock_descriptor(descriptor, wait=True)
        yield


def lock_descriptor(descriptor: int, *, wait: bool) -> bool:
    """Take the exclusive lock on an open file or folder, and tell whether that succeeded.

    The lock holds until every copy of the descriptor is closed.
    """
    # Imported late, because Windows has no such module.
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


def partial_path(folder: Path) -> Path:
    """Return an unused path in `folder` for something unfinished."""
    return folder / PARTIAL_FILES.replace("*", uuid.uuid4().hex)


def make_folder(folder: Path) -> None:
    """Create a folder and its missing parents, so that they survive a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """Flush the names in a folder to the disk, where the system allows that."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Windows, a drop box that cannot be listed, and some network file systems refuse.
        if error.errno not in _NO_FOLDER_SYNC:
            raise


def _permissions(path: Path) -> int | None:
    """Return the permission bits of a regular file, or None if `path` is not one."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None
    return mode & 0o777 if stat.S_ISREG(mode) else None


def _move_to_new_name(partial: Path, path: Path) -> None:
    """Give a finished file the name `path`, or raise FileExistsError."""
    try:
        os.link(partial, path)
    except OSError as error:
        if error.errno not in _NO_HARD_LINKS:
            raise
        # Without hard links, as on exFAT, the name is taken first and then filled.
        path.touch(exist_ok=False)
        partial.replace(path)
