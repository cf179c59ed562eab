"""Unpacking compressed files and zip archives, which are known by their content."""

import fnmatch
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from odvs.columnar.workspace import Workspace
from odvs.errors import InputError
from odvs.names import listed, quoted
from odvs.sources.decoding import copy_path
from odvs.sources.limits import check_unpacked, unpacked_limit
from odvs.sources.locations.patterns import COMPRESSED_SUFFIX, data_files
from odvs.sources.options import ReadOptions

Result = TypeVar("Result")

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    # Parallel writers begin with a skippable frame.
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK(\x03\x04|\x05\x06)",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_MAX_LAYERS = 3
# zipfile raises the last three for a password, an unknown method and a broken name.
_DAMAGE_ERRORS = (
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException),
    *(RuntimeError, NotImplementedError, ValueError),
)


@dataclass(frozen=True)
class UnpackedFile:
    """A file that is ready for a reader, with the options and warnings from unpacking it."""

    path: Path
    options: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def unpack(path: Path, options: ReadOptions, workspace: Workspace) -> list[UnpackedFile]:
    """Decompress or unzip a file into the workspace, and return the files that are to be read.

    A file that is not packed, or is a workbook, is returned itself.
    """
    return _FileUnpacker(path, options, workspace).unpack_layers(UnpackedFile(path), 0)


class _FileUnpacker:
    """The unpacking of one file, which counts all that comes out of it against one size limit."""

    def __init__(self, path: Path, options: ReadOptions, workspace: Workspace) -> None:
        self._name, self._options, self._workspace = path.name, options, workspace
        self._limit, self._unpacked = unpacked_limit(path.stat().st_size), 0

    def unpack_layers(self, packed: UnpackedFile, layer: int) -> list[UnpackedFile]:
        """Unpack a file that lies `layer` levels deep, and in turn whatever comes out of it."""
        with packed.path.open("rb") as file:
            head = file.read(16)
        kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, head)), None)
        if kind is None:
            return [packed]
        if layer > _MAX_LAYERS:
            raise InputError(f"{self._name} is packed more than {_MAX_LAYERS} times over.")
        inside = (
            self._extract_members(packed) if kind == "zip" else [self._decompressed(packed, kind)]
        )
        if inside == [packed]:
            return inside
        if layer:
            packed.path.unlink()
        return [plain for content in inside for plain in self.unpack_layers(content, layer + 1)]

    def _decompressed(self, packed: UnpackedFile, kind: str) -> UnpackedFile:
        """Decompress a gzip, zstd, bz2 or xz file into a copy whose name lacks that suffix."""
        path = packed.path
        name = re.sub(f"{COMPRESSED_SUFFIX}$", "", path.name, flags=re.I)
        opener = (
            lzma.LZMAFile if kind == "xz" else partial(pa.CompressedInputStream, compression=kind)
        )
        with path.open("rb") as file, opener(file) as stream:
            copy = self._copy(stream.read, name, kind)
        return replace(packed, path=copy, options=packed.options | {"compression": kind})

    def _extract_members(self, packed: UnpackedFile) -> list[UnpackedFile]:
        """Extract the chosen members of a zip archive. A workbook is only checked for its size."""
        with self._reading(lambda: zipfile.ZipFile(packed.path), "zip") as archive:
            entries = {entry.filename: entry for entry in archive.infolist()}
            is_workbook = not _WORKBOOK_PARTS.isdisjoint(entries)
            names, warnings = (
                (list(entries), []) if is_workbook else self._choose_members(list(entries))
            )
            stated = sum(entries[name].file_size for name in names)
            check_unpacked(self._unpacked + stated, self._limit, self._name)
            if is_workbook:
                return [packed]
            unpack_layers = []
            for name in names:
                if entries[name].flag_bits & 1:
                    raise InputError(f"{self._name} has a password.", "Unpack it first.")
                with self._reading(partial(archive.open, name), "zip") as member:
                    copy = self._copy(member.read, name, "zip")
                used = packed.options | {"compression": "zip", "member": name}
                unpack_layers.append(UnpackedFile(copy, used, packed.warnings + warnings))
        return unpack_layers

    def _choose_members(self, entries: list[str]) -> tuple[list[str], list[str]]:
        """Return the names of the zip members to read, and a warning if others are passed over.

        Without `--member`, the archive must hold just one file, or just one data file.
        """
        names = sorted(n for n in entries if not re.search(r"(^|/)(\.[^./]|__MACOSX/|$)", n))
        if not names:
            raise InputError(f"{self._name} is an archive with no file in it.")
        if (wanted := self._options.member) is not None:
            if chosen := [wanted] if wanted in names else fnmatch.filter(names, wanted):
                return chosen, []
            raise InputError(
                f"{self._name} has no file {quoted(wanted)}.",
                f'Pass --member with one of {listed(names)}, or with a glob such as "*.csv".',
            )
        if len(names) == 1:
            return names, []
        tables = [name for name in names if data_files([name])]
        if len(tables) != 1:
            raise InputError(
                f"{self._name} holds {len(names):,} files: {listed(names)}.",
                'Name one with --member, or several as in --member "*.csv".',
            )
        others = listed(name for name in names if name not in tables)
        return tables, [
            f"Of {self._name}, {quoted(tables[0])} is read and not {others}. "
            "To choose, pass --member."
        ]

    def _copy(self, read: Callable[[int], bytes], name: str, kind: str) -> Path:
        """Write a stream to a new file in the workspace, and refuse it past the size limit."""
        copy = copy_path(name, self._workspace)
        with copy.open("wb") as target:
            while block := self._reading(lambda: read(4 << 20), kind):
                self._unpacked += len(block)
                check_unpacked(self._unpacked, self._limit, self._name)
                target.write(block)
        return copy

    def _reading(self, action: Callable[[], Result], kind: str) -> Result:
        """Run one read of the packed file, and report its failure as damage to that file.

        Writes stay outside it, so that a full disk is not reported as a damaged file.
        """
        try:
            return action()
        except _DAMAGE_ERRORS as error:
            what = "zip archive or workbook" if kind == "zip" else f"{kind} file"
            raise InputError(
                f"{self._name} is a damaged or incomplete {what}: {str(error) or 'it ends early'}.",
                "Download or copy it again.",
            ) from error
