"""A file's bytes, whether it is compressed or not, with a limit on the length of a line."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import pyarrow as pa

from ...schemas.errors import UnreadableFileError

LINE_MEGABYTES = 32
DAMAGE = (
    *(EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError),
    *(tarfile.TarError, zipfile.BadZipFile, pa.ArrowInvalid, csv.Error),
)
DAMAGED = "The file is cut off or damaged. Send it again whole."

_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.CompressedInputStream(file, "zstd"),
}


@dataclass(frozen=True)
class Member:
    """A file in an archive, or a workbook's sheet. It is opened as a Path is."""

    name: str
    opener: Callable[[], IO[bytes]]

    def open(self, _mode: str) -> IO[bytes]:
        return self.opener()


File = Path | Member


@contextmanager
def open_bytes(path: File) -> Iterator[IO[bytes]]:
    unpack = _UNPACKERS.get(PurePosixPath(path.name).suffix.lower())
    with path.open("rb") as file:
        try:
            yield unpack(file) if unpack else file
        except OSError as error:
            # That is how bz2 and zstd report damage. A failure of the disk or the network has a number.
            if unpack and type(error) is OSError and error.errno is None:
                raise UnreadableFileError(DAMAGED) from None
            raise


@contextmanager
def open_text(path: File, encoding: str | None, megabytes: int = LINE_MEGABYTES) -> Iterator[IO[str]]:
    with open_bytes(path) as stream:
        encoding = encoding or json.detect_encoding(stream.read(4))
    with open_bytes(path) as stream:
        yield io.TextIOWrapper(with_line_limit(stream, megabytes), encoding)


def with_line_limit(stream: IO[bytes], megabytes: int = LINE_MEGABYTES) -> IO[bytes]:
    """The stream, which fails as soon as a line passes the limit, so that no reader gathers more of it."""
    return cast(IO[bytes], _LineLimit(stream, megabytes))


class _LineLimit(io.BufferedIOBase):
    def __init__(self, stream: IO[bytes], megabytes: int) -> None:
        self._stream, self._megabytes, self._length = stream, megabytes, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1, /) -> bytes:
        block = self._stream.read(-1 if size is None else size)
        end = b"\n" if b"\n" in block else b"\r"
        first = block.find(end)
        self._length += len(block) if first < 0 else first
        if self._length > self._megabytes * 1e6:
            raise UnreadableFileError(
                f"A line is over the limit of {self._megabytes} MB. Send the file with a line for each row or resource."
            )
        if first >= 0:
            self._length = len(block) - block.rfind(end) - 1
        return block

    read1 = read
