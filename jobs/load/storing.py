"""The task that stores a source file's rows as parts."""

import hashlib
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ...pipelines.sources.decode import decode, ends_mid_line
from ...pipelines.sources.identifiers import pseudonymised
from ...pipelines.sources.layout import sources_in
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ..lake.interim import write_interim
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
