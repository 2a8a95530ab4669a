"""The tasks that store a source file as parts, and harmonise a part."""

import hashlib
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ...pipelines.gates.profile import Profile, profile_block, spans
from ...pipelines.harmonise.rows import harmonise
from ...pipelines.harmonise.versions import sort_key
from ...pipelines.sources.decode import decode, ends_mid_line
from ...pipelines.sources.dictionaries import answered, questions_in
from ...pipelines.sources.identifiers import pseudonymised
from ...pipelines.sources.layout import sources_in
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ..lake.held import Held
from ..lake.interim import scan_interim, write_interim
from ..lake.store import scan_parquet
from .discovery import Sighting, members, sight
from .site import Store

# A file that stops in mid-line and has been still for this long is taken to be whole.
_SETTLE_SECONDS = 2


@dataclass(frozen=True)
class Intake:
    """What every task that reads a site's files needs to know."""

    folder: Path
    store: Store
    mapping: Mapping
    stored_ids: frozenset[str]
    max_bytes: float
    pseudonym_key: str | None = field(repr=False)


@dataclass
class Arrival:
    sighting: Sighting
    file_id: str
    start_id: str | None = None
    """The id that the file's first bytes would have, where an unfinished file of that size came before it."""
    ends_mid_line: bool = False
    parts: list[str] = field(default_factory=list)
    source_rows: int = 0
    fault: str | None = None


@dataclass(frozen=True)
class Harmoniser:
    """What every task that harmonises a site's parts needs to know. `entries` are the paths of its dictionaries."""

    store: Store
    scratch: Path
    mapping: Mapping
    recipe: str
    entries: list[str]
    edition: str


@dataclass(frozen=True)
class Harmonised:
    names: list[str]
    profile: Profile
    spans: Held | None = None
    fault: str | None = None


def take_in(intake: Intake, item: tuple[Sighting, int | None]) -> Arrival | None:
    """Store a file's rows, unless its content is already stored. None if it is still being written."""
    sighting, earlier_size = item
    if sighting.size > intake.max_bytes:
        fault = f"The file is over {intake.max_bytes / 1e9:g} GB. Split it, or raise load.max_file_gigabytes."
        return Arrival(sighting, sighting.stamp, fault=fault)
    try:
        arrival = _read(intake, sighting, earlier_size)
    except FileNotFoundError:
        return None
    return arrival if sight(intake.folder, sighting.name, intake.mapping) == sighting else None


def _read(intake: Intake, sighting: Sighting, earlier_size: int | None) -> Arrival:
    path = intake.folder / sighting.name
    paths = members(intake.folder, sighting.name, intake.mapping)
    arrival = Arrival(sighting, _content_id(paths, named=path.is_dir()))
    arrival.ends_mid_line = ends_mid_line(path)
    if arrival.ends_mid_line:
        time.sleep(min(max(path.stat().st_mtime + _SETTLE_SECONDS - time.time(), 0), _SETTLE_SECONDS))
    if earlier_size is not None:
        arrival.start_id = _content_id([path], earlier_size)
    if arrival.file_id in intake.stored_ids:
        return arrival
    try:
        for rows in decode(intake.folder, sighting.name, intake.mapping):
            if intake.pseudonym_key:
                rows = pseudonymised(rows, sources_in(rows, sighting.name, intake.mapping), intake.pseudonym_key)
            arrival.parts.append(write_raw(intake.store, rows))
            arrival.source_rows += rows.height
    except UnreadableFileError as error:
        arrival.parts, arrival.source_rows, arrival.fault = [], 0, str(error)
    return arrival


def _content_id(paths: list[Path], length: int = 2**62, *, named: bool = False) -> str:
    digest = hashlib.sha256()
    for path in paths:
        # A record's name is its id, and so part of its content.
        digest.update(path.name.encode() if named else b"")
        with path.open("rb") as file:
            while block := file.read(min(length, 1 << 20)):
                digest.update(block)
                length -= len(block)
    return digest.hexdigest()[:32]


def write_raw(store: Store, rows: pl.DataFrame) -> str:
    part = uuid.uuid4().hex
    write_interim(store.raw(part), rows, by_range=False)
    return part


def harmonise_part(how: Harmoniser, item: tuple[str, str]) -> Harmonised:
    file_name, part = item
    raw = scan_interim(how.store.raw(part)).collect()
    try:
        questions = questions_in(raw, file_name, how.mapping)
        answers = answered(questions, [scan_parquet(how.entries)] if how.entries else [])
        found = harmonise(raw, file_name, how.mapping, answers)
    except UnreadableFileError as error:
        return Harmonised([], Profile(), fault=str(error))
    written = {kind: rows[sort_key(rows["encounter_id"]).arg_sort()] for kind, rows in found.items()}
    if answers.height:
        # Under a new name, so that what is committed stays whole until this replaces it.
        part, written = f"{part}.{how.edition}", written | {"answers": answers}
    for kind, rows in written.items():
        write_interim(how.store.harmonised(f"{part}.{kind}", how.recipe), rows, by_range=True)
    events = None
    if "events" in found:
        events = Held.of(how.scratch, spans(found["events"]).with_columns(part=pl.lit(f"{part}.events")))
    return Harmonised([f"{part}.{kind}" for kind in written], profile_block(raw, found), events)
