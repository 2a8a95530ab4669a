"""Finding the files in a site's folder, and telling which have changed."""

import os
from dataclasses import dataclass
from pathlib import Path

from ...pipelines.sources.decode import record_files
from ...schemas.errors import LungcastError
from ...schemas.mapping import Mapping
from .site import fingerprint

# What editors, browsers and copying tools call a file until it is whole.
_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", ".uploading", ".swp", ".crc", "~")


@dataclass(frozen=True)
class Sighting:
    """A file, archive or folder of records as it is now. The `stamp` changes whenever its content may have."""

    name: str
    size: int
    stamp: str


def discover(folder: Path, mapping: Mapping) -> list[Sighting]:
    if not folder.is_dir():
        raise LungcastError(f"{folder} is not a folder. Give the folder that holds the site's files.")
    return [seen for name in _names(folder, mapping) if (seen := sight(folder, name, mapping))]


def sight(folder: Path, name: str, mapping: Mapping) -> Sighting | None:
    try:
        stats = [(path.name, path.stat()) for path in members(folder, name, mapping)]
    except FileNotFoundError:
        return None
    # The change time catches a file that is overwritten with its size and modification time preserved.
    stamp = fingerprint([(member, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for member, stat in stats])
    return Sighting(name, sum(stat.st_size for _, stat in stats), stamp)


def members(folder: Path, name: str, mapping: Mapping) -> list[Path]:
    return record_files(folder / name, mapping.sources_of(name)) if name.endswith("/") else [folder / name]


def _names(folder: Path, mapping: Mapping) -> list[str]:
    def refuse(error: OSError) -> None:
        raise error

    found, visited, records = [], set(), mapping.sources_of("/")
    for place, subfolders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(place)
        # A lake kept inside a site's folder has tables called events and encounters too.
        if here.resolve() in visited or {"snapshot.json", "tables"} <= {*names, *subfolders}:
            subfolders.clear()
            continue
        visited.add(here.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX", "_temporary")))
        relative = here.relative_to(folder)
        whole = [name for name in names if not name.startswith((".", "~$")) and not name.lower().endswith(_UNFINISHED)]
        if any(source.matches(name) for source in records for name in whole):
            found.append(f"{relative.as_posix()}/")
        found += [path for name in whole if mapping.sources_of(path := (relative / name).as_posix())]
    return sorted(found)
