"""Keeping a machine's other users out of a lake or an export. A bucket has policies of its own."""

import os
import stat
from collections.abc import Collection
from pathlib import Path

from .places import on_disk
from .store import Lake

_FOLDERS = ("tables", "files", "models", "scratch", "tensors", "fhir", "spare", "locks")
_OTHERS = ("simulated", "tasks", "snapshot.json", "lungcast.toml", "report.html")


def close_folder(folder: Path, own: Collection[str] = ()) -> bool:
    """Leave the folder to its owner alone, unless it serves other ends too. `own` names what is ours in it."""
    if not on_disk(folder):
        return True
    found = folder.stat()
    shared = found.st_mode & stat.S_ISVTX or found.st_uid != os.geteuid() or folder == Path.home().resolve()
    if shared or any(path.name not in own and (path.is_dir() or not _is_mine(path)) for path in folder.iterdir()):
        return not found.st_mode & 0o077
    folder.chmod(found.st_mode & ~0o077)
    return True


def close_lake(lake: Lake, *, new: bool) -> None:
    """Close the lake's folder or, in one such as $HOME or /tmp, each thing that is the lake's.

    A lake that has been in use and is open only to its group was opened on purpose, and stays so.
    """
    if not on_disk(lake.root) or not (new or lake.root.stat().st_mode & 0o007):
        return
    if close_folder(lake.root, (*_FOLDERS, *_OTHERS)):
        return
    (lake.root / "tables").mkdir(0o700, exist_ok=True)
    lake.settings_path.open("a").close()
    for path in (lake.root / name for name in (*_FOLDERS, *_OTHERS)):
        if path.exists() and _is_mine(path):
            path.chmod(path.stat().st_mode & ~0o077)
    keep_folders_private(lake)


def keep_folders_private(lake: Lake) -> None:
    """Where the lake's own folder is open and tables/ is not, make the other folders before a run makes them open."""
    if on_disk(lake.root) and lake.root.stat().st_mode & 0o077 & ~(mode := (lake.root / "tables").stat().st_mode):
        for name in _FOLDERS:
            (lake.root / name).mkdir(stat.S_IMODE(mode), exist_ok=True)


def _is_mine(path: Path) -> bool:
    return path.lstat().st_uid == os.geteuid()
