"""Files that a writer may replace only as it last saw them.

A lease on a bucket can lapse while its holder stalls, at any point and without its knowing. So each write there is
conditional on the object's ETag. A lock on a disk never lapses, and needs none of this.
"""

import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...schemas.errors import LungcastError, damaged
from .locks import LOST_LOCK
from .places import file_system, on_disk, read_whole, replace_file

_REFUSALS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


def read_json(path: Path) -> Any:
    """None if there is no such file."""
    try:
        return json.loads(read_whole(path))
    except FileNotFoundError:
        return None
    except ValueError:
        raise damaged(path) from None


class Fenced:
    """A JSON file. Making this object is what counts as seeing it."""

    def __init__(self, path: Path) -> None:
        self._path, self._tag = path, None
        with suppress(FileNotFoundError):
            self._tag = None if on_disk(path) else self._call("head_object")["ETag"]

    def read(self) -> Any:
        return read_json(self._path)

    def write(self, content: object) -> None:
        text = json.dumps(content, indent=1)
        if on_disk(self._path):
            replace_file(self._path, text)
            return
        condition = {"IfMatch": self._tag} if self._tag else {"IfNoneMatch": "*"}
        try:
            self._tag = self._call("put_object", Body=text.encode(), **condition)["ETag"]
        except OSError as error:
            if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") in _REFUSALS:
                raise LungcastError(LOST_LOCK) from None
            raise

    def clear(self) -> None:
        """On a bucket, leave content that no earlier writer has seen. One that had seen no file could write again."""
        if on_disk(self._path):
            self._path.unlink(missing_ok=True)
        else:
            self.write({"cleared": secrets.token_hex(8)})

    def _call(self, method: str, **arguments: object) -> Any:
        files, name = file_system(self._path)
        bucket, _, key = name.partition("/")
        return files.call_s3(method, Bucket=bucket, Key=key, **arguments)
