"""Write a simulated hospital network as raw logs, one folder per hospital."""

import hashlib
import json
from dataclasses import asdict
from datetime import date
from itertools import chain, groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyarrow.parquet as pq
import tomlkit

from ..pipelines.simulate.chunk import simulate_chunk
from ..pipelines.simulate.scenario import CHUNK_ENCOUNTERS, DAYS, START, Chunk, Hospital, Scenario, Shift
from ..schemas.errors import LungcastError
from ..schemas.patterns import TRUTH_FILE
from .progress import step

MANIFEST = "simulation.json"
FILES_PER_CHUNK = 3


def simulate(
    folder: Path,
    encounters: int,
    hospitals: int,
    seed: int,
    *,
    start: date = START,
    days: int = DAYS,
    shift: Shift | None = None,
    early_hazard_ratio: float = 1.0,
    heart_centres: tuple[str, ...] = (),
) -> dict[str, Path]:
    """Returns each hospital's folder. The same simulation, if it is already there and unchanged, is left as it is."""
    scenario = Scenario(encounters, hospitals, seed, start, days, shift, early_hazard_ratio, heart_centres)
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        folder.mkdir(parents=True, exist_ok=True)
        # Files move into place only when all are written, so that an interrupted run leaves the folder empty.
        with TemporaryDirectory(dir=folder, prefix=".unfinished-") as draft:
            _write_network(Path(draft), scenario)
            for entry in list(Path(draft).iterdir()):
                entry.rename(folder / entry.name)
    elif not (folder / MANIFEST).is_file() or (folder / MANIFEST).read_bytes() != _manifest(folder, scenario):
        raise LungcastError(f"{folder} already holds something other than this simulation. Name a new or empty folder.")
    return {hospital.name: folder / hospital.name for hospital in scenario.network()}


def _write_network(folder: Path, scenario: Scenario) -> None:
    done = 0
    with step(f"Simulate {scenario.encounters:,} encounters", scenario.encounters) as report:
        for name, chunks in groupby(scenario.chunks(), lambda chunk: chunk.hospital.name):
            (folder / name).mkdir()
            truths = (_write_chunk(folder / name, scenario, chunk).to_arrow() for chunk in chunks)
            first = next(truths)
            with pq.ParquetWriter(folder / name / TRUTH_FILE, first.schema) as writer:
                for truth in chain([first], truths):
                    writer.write_table(truth)
                    report(done := done + len(truth))
        for hospital in scenario.network():
            _write_mapping(folder / hospital.name, hospital)
        (folder / MANIFEST).write_bytes(_manifest(folder, scenario))


def _write_chunk(home: Path, scenario: Scenario, chunk: Chunk) -> pl.DataFrame:
    """Write a chunk's raw log, and return its truth."""
    encounters, events, truth = simulate_chunk(scenario, chunk)
    # The lake keeps the names of its files, which is how a report knows that its figures are simulated.
    number = f"simulated-{chunk.first // CHUNK_ENCOUNTERS + 1:04}"
    _write(encounters, home / f"encounters-{number}", chunk.hospital)
    # Events are in the order of recording, so a correction may come in a later file than the row that it corrects.
    for part, rows in enumerate(events.iter_slices(len(events) // FILES_PER_CHUNK + 1), 1):
        _write(rows, home / f"events-{number}-{part}", chunk.hospital)
    return truth


def _write(frame: pl.DataFrame, stem: Path, hospital: Hospital) -> None:
    path = stem.with_suffix(f".{hospital.format}")
    match hospital.format:
        case "csv":
            frame.write_csv(path)
        case "csv.gz":
            frame.write_csv(path, compression="gzip", compression_level=1)
        case "jsonl":
            frame.write_ndjson(path)
        case "parquet":
            frame.write_parquet(path, compression="snappy", statistics=False)


def _write_mapping(home: Path, hospital: Hospital) -> None:
    if hospital.clock == "local":
        mapping = {"timezone": hospital.timezone, "names": {local: name for name, local in hospital.names.items()}}
        (home / "mapping.toml").write_text(tomlkit.dumps(mapping), encoding="utf-8")


def _manifest(folder: Path, scenario: Scenario) -> bytes:
    """The arguments, and one digest of the names and contents of all other files."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path != folder / MANIFEST:
            with path.open("rb") as file:
                digest.update(
                    path.relative_to(folder).as_posix().encode() + hashlib.file_digest(file, "sha256").digest()
                )
    return (json.dumps(asdict(scenario) | {"sha256": digest.hexdigest()}, indent=2, default=str) + "\n").encode()
