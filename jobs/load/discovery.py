"""Finding the files in a site's folder, telling which have changed, and which no pattern matches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from ...pipelines.fingerprint import fingerprint
from ...pipelines.sources.archives import contents, is_container, locate
from ...pipelines.sources.decode import explaining_damage, is_other_table, is_record, record_files
from ...schemas.errors import LungcastError, UnreadableFileError
from ...schemas.mapping import Mapping, is_bundle
from ...schemas.patterns import Fit, is_sheet
from ..lake.places import size_and_stamp, walk
from .listing import Found, Listing, Sighting

# What editors, browsers and copying tools call a file until it is whole.
_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", ".uploading", ".swp", ".crc", "~")
_HIDDEN = (".", "~$", "__MACOSX", "_temporary", "_SUCCESS")


Runner = Callable[[Callable[[Sighting], Found], Sequence[Sighting]], Iterable[Found]]


def list_folder(folder: Path, mapping: Mapping, opened: dict[str, Found] | None = None, run: Runner = map) -> Listing:
    """Archives, workbooks and files of doubtful name are opened through `run`, unless they were `opened` before."""
    if not folder.is_dir():
        raise LungcastError(f"{folder} is not a folder. Give the folder that holds the site's files.")
    listing, doubtful, known = Listing(), {}, opened or {}
    sources = fingerprint([source.model_dump_json() for source in mapping.sources], mapping.encoding)
    for name in _names(folder, mapping):
        how = Fit.EXACT if name.endswith("/") else mapping.fit_of(name)
        if name.lower().endswith(_UNFINISHED) or (how is None and not is_container(name)):
            listing.unmatched.append(name)
        elif not (seen := sight(folder, name, mapping)):
            continue
        elif is_container(name) or _is_guess(name, how):
            doubtful[fingerprint(name, seen.stamp, sources)] = seen
        else:
            listing.sightings.append(seen)
    new = [key for key in doubtful if key not in known]
    known = known | dict(zip(new, run(partial(_open, folder, mapping), [doubtful[key] for key in new]), strict=True))
    for key in doubtful:
        listing.opened[key] = known[key]
        listing.sightings += known[key].sightings
        listing.unmatched += known[key].unmatched
    return listing


def sight(folder: Path, name: str, mapping: Mapping) -> Sighting | None:
    """What is in an archive or workbook has the size of the whole here, and changes whenever that does."""
    try:
        stats = [(path.name, *size_and_stamp(path)) for path in members(folder, name, mapping)]
    except FileNotFoundError:
        return None
    whole = Sighting(name, sum(size for _, size, _ in stats), fingerprint(stats))
    inner = "" if name.endswith("/") else locate(folder, name)[1]
    return replace(whole, stamp=fingerprint(whole.stamp, inner)) if inner else whole


def is_unchanged(folder: Path, sighting: Sighting, mapping: Mapping) -> bool:
    now = sight(folder, sighting.name, mapping)
    return now is not None and now.stamp == sighting.stamp


def members(folder: Path, name: str, mapping: Mapping) -> list[Path]:
    """The files on the disk, or in the bucket, that `name` is read from."""
    return record_files(folder / name, mapping.sources_of(name)) if name.endswith("/") else [locate(folder, name)[0]]


def _names(folder: Path, mapping: Mapping) -> list[str]:
    """Every file that is not hidden, with each folder of records in place of its records."""
    found, visited, records = [], set(), mapping.sources_of("/")
    for here, subfolders, names in walk(folder):
        # A lake kept inside a site's folder has tables called events and encounters too.
        if here.resolve() in visited or {"snapshot.json", "tables"} <= {*names, *subfolders}:
            subfolders.clear()
            continue
        visited.add(here.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith(_HIDDEN))
        relative = PurePosixPath(*here.parts[len(folder.parts) :])
        shown = [name for name in names if not _is_hidden(name)]
        others = [name for name in shown if not is_record(name, records)]
        found += [f"{relative.as_posix()}/"] * (others != shown) + [(relative / name).as_posix() for name in others]
    return sorted(found)


def _is_hidden(name: str) -> bool:
    """Mappings are kept beside the files, and are no data."""
    return name.endswith(".toml") or any(part.startswith(_HIDDEN) for part in name.split("/"))


def _is_guess(name: str, how: Fit | None) -> bool:
    return how is not None and (how >= Fit.PREFIXED or is_sheet(name))


def _open(folder: Path, mapping: Mapping, whole: Sighting) -> Found:
    found, guesses = Found(), []
    try:
        for name, size in _inside(folder, mapping, whole.name, whole.size):
            inner = name.removeprefix(whole.name).removeprefix("/")
            seen = Sighting(name, size, fingerprint(whole.stamp, inner)) if inner else whole
            how = Fit.EXACT if is_container(name) else mapping.fit_of(name)
            if how is None or name.lower().endswith(_UNFINISHED):
                found.unmatched.append(name)
            elif _is_guess(name, how) and is_other_table(folder, name, mapping):
                guesses.append(seen)
            else:
                found.sightings.append(seen)
    except FileNotFoundError:
        return Found()
    # Where events.xlsx or events.zip has nothing like events, that is a fault to report.
    if not found.sightings and mapping.fit_of(whole.name) in (Fit.EXACT, Fit.DATED):
        found.sightings, guesses = guesses[:1], guesses[1:]
    found.unmatched += [seen.name for seen in guesses]
    return found if found.sightings or found.unmatched else Found(unmatched=[whole.name])


def _inside(folder: Path, mapping: Mapping, name: str, size: int) -> Iterator[tuple[str, int]]:
    """The files and sheets at or under this name. An archive stands for its records, or for the fault in opening it."""
    try:
        with explaining_damage():
            sizes = contents(folder, name) if is_container(name) else None
    except UnreadableFileError:
        sizes = None
    records = mapping.sources_of("/") if is_bundle(name) else []
    others = {inner: size for inner, size in (sizes or {}).items() if not is_record(inner, records)}
    if others != sizes:
        yield name, size
    for inner, size in others.items():
        if is_sheet(f"{name}/{inner}"):
            yield f"{name}/{inner}", size
        elif not _is_hidden(inner):
            yield from _inside(folder, mapping, f"{name}/{inner}", size)
