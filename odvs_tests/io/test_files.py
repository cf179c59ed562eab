"""The atomic write and the folder lock."""

import errno
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import odvs
from odvs.io.files import atomic_write, lock_descriptor, lock_folder, write_user_file


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "project" / "a.txt").parent.mkdir()
    path.write_bytes(b"old")
    return path


def content(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_old_content_stays_until_the_block_ends(old):
    with atomic_write(old) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old"
    assert content(old.parent) == {"a.txt": b"new"}


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_folder_as_it_was(old, error):
    with pytest.raises(error), atomic_write(old) as file:
        file.write(b"new")
        raise error
    assert content(old.parent) == {"a.txt": b"old"}


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o666, 0o755])
def test_permissions_are_kept_and_never_wider_meanwhile(old, mode):
    old.chmod(mode)
    with atomic_write(old) as file:
        assert not stat.S_IMODE(os.fstat(file.fileno()).st_mode) & ~mode
    assert stat.S_IMODE(old.stat().st_mode) == mode


def test_a_new_file_gets_its_folders_and_the_usual_permissions(old):
    with atomic_write(new := old.parent / "x" / "y" / "b.txt") as file:
        file.write(b"new")
    assert (new.read_bytes(), new.stat().st_mode) == (b"new", old.stat().st_mode)


@pytest.mark.parametrize(
    "durable, expected", [(True, [("file", b"old"), ("folder", b"new")]), (False, [])]
)
def test_the_file_is_synced_before_the_rename_and_the_folder_after(
    old, monkeypatch, durable, expected
):
    synced = []

    def fsync(handle):
        kind = "folder" if stat.S_ISDIR(os.fstat(handle).st_mode) else "file"
        synced.append((kind, old.read_bytes()))

    monkeypatch.setattr(os, "fsync", fsync)
    with atomic_write(old, durable=durable) as file:
        file.write(b"new")
    assert synced == expected


def test_a_file_system_that_cannot_sync_folders_is_written_to(old, monkeypatch):
    def fsync(handle):
        if stat.S_ISDIR(os.fstat(handle).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    with write_user_file(old) as file:
        file.write(b"new")
    assert old.read_bytes() == b"new"


def test_without_overwrite_an_existing_file_stays(old):
    with pytest.raises(FileExistsError), atomic_write(old, overwrite=False) as file:
        file.write(b"new")
    assert content(old.parent) == {"a.txt": b"old"}


@pytest.mark.parametrize("write, followed", [(write_user_file, True), (atomic_write, False)])
def test_only_a_link_that_a_user_named_is_followed(old, write, followed):
    (link := old.with_name("link.txt")).symlink_to(old)
    with write(link) as file:
        file.write(b"new")
    assert link.is_symlink() == followed
    assert content(old.parent) == {"link.txt": b"new", "a.txt": b"new" if followed else b"old"}


def test_a_user_is_told_why_a_file_cannot_be_written(old):
    os.mkfifo(pipe := old.with_name("pipe"))
    with pytest.raises(odvs.InputError, match="not a regular file"), write_user_file(pipe):
        pass
    assert pipe.is_fifo()
    with (
        pytest.raises(odvs.StorageError, match=r"b\.txt cannot be written"),
        write_user_file(old / "b.txt"),
    ):
        pass


def test_holders_of_the_lock_take_turns(old):
    def append(_):
        with lock_folder(old.parent), atomic_write(old) as file:
            file.write(old.read_bytes() + b"+")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, range(20)))
    assert content(old.parent) == {"a.txt": b"old" + b"+" * 20}


def is_free(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        return lock_descriptor(descriptor, wait=False)
    finally:
        os.close(descriptor)


def test_a_killed_holder_frees_the_lock_and_leaves_no_file(old):
    program = "from odvs.io.files import lock_folder\nwith lock_folder('.'): input('held\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=old.parent, **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert not is_free(old.parent)
        holder.kill()
    assert is_free(old.parent)
    assert content(old.parent) == {"a.txt": b"old"}
