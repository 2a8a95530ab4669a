"""Paths on a disk or in an S3 bucket, which the rest of the code need not tell apart."""

import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...schemas.errors import LungcastError
from ...schemas.locations import place


def on_disk(path: Path) -> bool:
    return isinstance(path, Path)


def check_reachable(path: Path) -> None:
    """A store that is down or refuses would otherwise look like one without the file."""
    if on_disk(path):
        return
    from botocore.exceptions import BotoCoreError, ClientError

    files, name = file_system(path)
    bucket, _, key = name.partition("/")
    try:
        files.call_s3("list_objects_v2", Bucket=bucket, Prefix=key, MaxKeys=1)
    except (OSError, BotoCoreError, ClientError) as error:
        raise LungcastError(
            f"The bucket {bucket} cannot be read ({str(error).rstrip('.')}). Check that it exists, and "
            "AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        ) from None


def file_system(path: Path) -> tuple[Any, str]:
    """The fsspec file system that holds the path, and its name there, for libraries that want those."""
    from upath import UPath

    universal = UPath(path)
    return universal.fs, universal.path


def walk(folder: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Each folder with its subfolders and files, from the top. Subfolders that the caller removes are skipped."""

    def refuse(error: OSError) -> None:
        raise error

    if on_disk(folder):
        return ((Path(at), inner, names) for at, inner, names in os.walk(folder, onerror=refuse, followlinks=True))
    files, name = file_system(folder)
    return ((place(f"s3://{at}"), inner, names) for at, inner, names in files.walk(name, on_error="raise"))


def size_and_stamp(path: Path) -> tuple[int, tuple[object, ...]]:
    """A file's size, and what else changes whenever its content may have."""
    stat: Any = path.stat()
    # The change time catches a file that is overwritten with its size and modification time preserved.
    return stat.st_size, (stat.st_mtime_ns, stat.st_ctime_ns) if on_disk(path) else (stat.as_info()["ETag"],)


def read_whole(path: Path) -> bytes:
    """In one request, since a bucket refuses to go on reading an object that was replaced after it was opened."""
    if on_disk(path):
        return path.read_bytes()
    files, name = file_system(path)
    return files.cat_file(name)


def replace_file(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Write a file so that a crash leaves either its old content or its new. It keeps its permissions."""
    data = content.encode() if isinstance(content, str) else content
    if not on_disk(path):
        path.write_bytes(data)
        return
    make_folder(path.parent)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.touch(0o600 if private or path.exists() else 0o666)
        draft.write_bytes(data)
        if path.exists() and not private:
            shutil.copymode(path, draft)
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    if on_disk(path):
        with path.open("rb") as file:
            os.fsync(file.fileno())


def make_folder(path: Path, mode: int = 0o777) -> None:
    """A bucket has no folders to make."""
    if on_disk(path):
        path.mkdir(mode, parents=True, exist_ok=True)


def remove_folder(path: Path) -> None:
    """Remove the folder with all that it holds, if it is there."""
    if not path.exists():
        return
    if on_disk(path):
        shutil.rmtree(path)
    else:
        files, name = file_system(path)
        files.rm(name, recursive=True)
