"""The files in zip and tar archives, and the sheets of workbooks. Each is named as in a folder: export.zip/events.csv.

Nothing is ever unpacked under a name that an archive gives.
"""

import io
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, cast

from ...schemas.errors import UnreadableFileError
from ...schemas.patterns import ARCHIVES, WORKBOOKS, is_sheet
from .streams import File, Member
from .workbooks import sheet_as_csv, sheet_names

# Tables shrink some tens of times. Only what is made to fill a disk shrinks by this much, from this size.
_MOST_RATIO, _HARMLESS_BYTES = 500, 100e6
_MOST_MEMBERS = 1_000_000
_NESTED = "It is an archive inside an archive. Unpack the outer one into the site's folder."
_ENCRYPTED = "The archive is encrypted. Unpack it into the site's folder, or send it without a password."
_METHOD = "The archive is packed by a method that cannot be read, such as Deflate64. Unpack it into the site's folder."
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


def is_container(name: str) -> bool:
    return name.lower().endswith(ARCHIVES + WORKBOOKS)


def locate(folder: Path, name: str) -> tuple[Path, str]:
    """The file in the folder that is or holds `name`, and the name inside it, if any."""
    parts = name.split("/")
    for depth in range(1, len(parts)):
        if is_container(parts[depth - 1]) and (path := folder.joinpath(*parts[:depth])).is_file():
            return path, "/".join(parts[depth:])
    return folder / name, ""


def contents(folder: Path, name: str) -> dict[str, int]:
    """The names in an archive or workbook, in their order, with their sizes. A sheet has its workbook's."""
    if name.lower().endswith(WORKBOOKS):
        with found(folder, name) as file, file.open("rb") as stream:
            return dict.fromkeys(sheet_names(stream), stream.tell())
    path, inner = locate(folder, name)
    if inner:
        raise UnreadableFileError(_NESTED)
    return _archive(path).sizes


@contextmanager
def found(folder: Path, name: str, decimal: str | None = None) -> Iterator[File]:
    """The file called `name`, wherever it is. A sheet comes as CSV in UTF-8, with this decimal mark."""
    path, inner = locate(folder, name)
    if not inner:
        yield path
    elif is_sheet(name):
        book, _, sheet = name.rpartition("/")
        with found(folder, book) as file, file.open("rb") as stream:
            text = sheet_as_csv(stream, sheet, decimal)
        yield Member("sheet.csv", lambda: io.BytesIO(text))
    else:
        with _archive(path).member(inner) as member:
            yield member


def streams_in(path: Path, names: list[str]) -> Iterator[IO[bytes]]:
    """These members of an archive, each to be read once and in turn."""
    return map(_archive(path).stream, names)


class _Archive:
    def __init__(self, path: Path) -> None:
        self._entries: dict[str, zipfile.ZipInfo | tarfile.TarInfo] = {}
        self.sizes: dict[str, int] = {}
        self._file = path.open("rb")
        zipped = path.name.lower().endswith(".zip")
        self._reader = zipfile.ZipFile(self._file) if zipped else tarfile.open(fileobj=self._file)  # noqa: SIM115
        room = max(path.stat().st_size * _MOST_RATIO, _HARMLESS_BYTES)
        for name, size, entry in self._listed():
            room -= size
            if room < 0 or len(self.sizes) >= _MOST_MEMBERS:
                raise UnreadableFileError(
                    f"The archive unpacks to over {_MOST_RATIO} times its size, or to over {_MOST_MEMBERS:,} files. "
                    "If it is sound, unpack it into the site's folder."
                )
            name = "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))
            if name in self.sizes:
                raise UnreadableFileError("The archive has two files of one name. Pack it again.")
            self._entries[name], self.sizes[name] = entry, size

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def _listed(self) -> Iterator[tuple[str, int, zipfile.ZipInfo | tarfile.TarInfo]]:
        if isinstance(self._reader, tarfile.TarFile):
            yield from ((entry.name, entry.size, entry) for entry in self._reader if entry.isfile() or entry.islnk())
            _check_end(cast(IO[bytes], self._reader.fileobj), self._reader.offset)
            return
        for entry in self._reader.infolist():
            if entry.flag_bits & 1 or entry.compress_type not in _METHODS:
                raise UnreadableFileError(_ENCRYPTED if entry.flag_bits & 1 else _METHOD)
            if not entry.filename.endswith(("/", "\\")):
                yield entry.filename, entry.file_size, entry

    def stream(self, name: str) -> IO[bytes]:
        match self._reader, self._entries.get(name):
            case zipfile.ZipFile() as reader, zipfile.ZipInfo() as entry:
                return reader.open(entry)
            case tarfile.TarFile() as reader, tarfile.TarInfo() as entry if stream := reader.extractfile(entry):
                return stream
        raise FileNotFoundError(name)

    @contextmanager
    def member(self, name: str) -> Iterator[Member]:
        """A member is read more than once, and each step back in a compressed tar starts again from its beginning."""
        own = PurePosixPath(name).name
        if isinstance(self._reader, zipfile.ZipFile):
            yield Member(own, lambda: self.stream(name))
            return
        # The copy has no name on the disk, so nothing of it outlives the task.
        with tempfile.TemporaryFile(buffering=0) as copy:
            shutil.copyfileobj(self.stream(name), copy)

            def reopen() -> IO[bytes]:
                copy.seek(0)
                return os.fdopen(os.dup(copy.fileno()), "rb")

            yield Member(own, reopen)


def _check_end(tar: IO[bytes], offset: int) -> None:
    """tarfile takes a cut between two members for the end, and stops short of a compressed archive's checksum."""
    tar.seek(offset)
    if tar.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError
    while tar.read(1 << 20):
        pass


def _archive(path: Path) -> _Archive:
    stat = path.stat()
    return _kept_open(path, stat.st_size, stat.st_mtime, stat.st_ctime)


@lru_cache(1)
def _kept_open(path: Path, *_stamp: float) -> _Archive:
    """A task reads many members in turn, and must not list the archive again for each."""
    return _Archive(path)
