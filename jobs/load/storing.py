"""The task that stores a source file's rows as parts."""

import hashlib
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from ...pipelines.fingerprint import fingerprint
from ...pipelines.sources.decode import ends_mid_line, opened, record_files, rows_of
from ...pipelines.sources.identifiers import pseudonymised
from ...pipelines.sources.layout import sources_in
from ...pipelines.sources.streams import File, Member
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ..lake.interim import write_interim
from .discovery import Sighting, is_unchanged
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
    return arrival if is_unchanged(intake.folder, sighting, intake.mapping) else None


def _read(intake: Intake, sighting: Sighting, earlier_size: int | None) -> Arrival:
    # What cannot even be opened goes by its stamp, and its name tells it from others of the same archive.
    arrival = Arrival(sighting, fingerprint(sighting.name, sighting.stamp))
    try:
        with opened(intake.folder, sighting.name, intake.mapping) as file:
            arrival.file_id = content_id(file, intake.mapping)
            arrival.ends_mid_line = ends_mid_line(file)
            if arrival.ends_mid_line and not isinstance(file, Member):
                time.sleep(min(max(file.stat().st_mtime + _SETTLE_SECONDS - time.time(), 0), _SETTLE_SECONDS))
            if earlier_size is not None:
                arrival.start_id = content_id(file, intake.mapping, earlier_size)
            if arrival.file_id not in intake.stored_ids:
                _store(intake, file, arrival)
    except UnreadableFileError as error:
        arrival.parts, arrival.source_rows, arrival.fault = [], 0, str(error)
    return arrival


def _store(intake: Intake, file: File, arrival: Arrival) -> None:
    name = arrival.sighting.name
    for rows in rows_of(file, name, intake.mapping):
        if intake.pseudonym_key:
            rows = pseudonymised(rows, sources_in(rows, name, intake.mapping), intake.pseudonym_key)
        arrival.parts.append(write_raw(intake.store, rows))
        arrival.source_rows += rows.height


def content_id(file: File, mapping: Mapping, length: int = 2**62) -> str:
    """A hash of the file's first bytes, or of a folder's records. It is the same in an archive and outside."""
    digest = hashlib.sha256()
    records = None if isinstance(file, Member) or not file.is_dir() else record_files(file, mapping.sources_of("/"))
    for path in [file] if records is None else records:
        # A record's name is its id, and so part of its content.
        digest.update(path.name.encode() if records else b"")
        with path.open("rb") as stream:
            while block := stream.read(min(length, 1 << 20)):
                digest.update(block)
                length -= len(block)
    return digest.hexdigest()[:32]


def write_raw(store: Store, rows: pl.DataFrame) -> str:
    part = uuid.uuid4().hex
    write_interim(store.raw(part), rows, by_range=False)
    return part
