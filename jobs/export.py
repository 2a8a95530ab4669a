"""Writing the lake's encounters and events as a MEDS data set."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from ..pipelines.meds import code_metadata, meds_rows, with_subjects
from ..schemas.errors import LungcastError
from ..schemas.tables.clinical import ENCOUNTERS, EVENTS
from .lake.places import make_folder, replace_file
from .lake.privacy import close_folder
from .lake.store import Snapshot, scan_files

_MEDS_VERSION = "0.4.1"
_ROWS_PER_FILE = 2_000_000


def export_meds(snapshot: Snapshot, folder: Path, sites: Sequence[str]) -> tuple[int, int]:
    """Write the named sites, or all, and return the numbers of subjects and of rows."""
    encounters = with_subjects(_chosen(snapshot.read(ENCOUNTERS), sites))
    if folder.exists() and (not folder.is_dir() or any(folder.glob("*"))):
        raise LungcastError(f"{folder} is not an empty folder. Name a new one.")
    make_folder(folder, 0o700)
    close_folder(folder)
    for name in ("data", "metadata"):
        make_folder(folder / name, 0o700)
    files, codes, count = snapshot.files(EVENTS), [], 0
    for number, batch in enumerate(_batches(encounters, files)):
        paths = files.join(batch, on=["site", "shard"], how="semi")["path"].to_list()
        events = (
            scan_files(EVENTS, paths).filter(pl.col("encounter_id").is_in(batch["encounter_id"].implode())).collect()
        )
        for (split,), subjects in batch.partition_by("split", as_dict=True).items():
            rows = meds_rows(subjects, events)
            _write(folder / "data" / split / f"{number}.parquet", rows)
            codes.append(rows.select("code", "concept").unique())
            count += rows.height
    splits = encounters.select("subject_id", "split").unique().sort("subject_id")
    _write(folder / "metadata" / "subject_splits.parquet", splits)
    _write(folder / "metadata" / "codes.parquet", code_metadata(pl.concat(codes).unique("code")))
    replace_file(folder / "metadata" / "dataset.json", _description(encounters, snapshot))
    # MEDS has no zones, and `backfill` asks for one.
    replace_file(folder / "mapping.toml", 'timezone = "UTC"\n')
    return splits.height, count


def _chosen(encounters: pl.DataFrame, sites: Sequence[str]) -> pl.DataFrame:
    loaded = sorted(encounters["site"].unique())
    if not loaded:
        raise LungcastError("The lake has no encounters. Load a site with `lungcast backfill`.")
    if unknown := [site for site in sites if site not in loaded]:
        raise LungcastError(f"{unknown[0]!r} has no encounters. The sites that do are: {', '.join(loaded)}.")
    return encounters.filter(pl.col("site").is_in(list(sites) or loaded))


def _batches(encounters: pl.DataFrame, files: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Whole subjects, since MEDS keeps each in one file, in the order of their shards so that few are read twice."""
    shards = files.group_by("site", "shard").agg(pl.col("rows").sum())
    sized = encounters.join(shards, on=["site", "shard"], how="left").with_columns(
        size=pl.col("rows").fill_null(0) / pl.len().over("site", "shard")
    )
    subjects = sized.group_by("site", "subject_id").agg(pl.col("shard").min(), pl.col("size").sum())
    subjects = subjects.sort("site", "shard", "subject_id").select(
        "subject_id", batch=(pl.col("size").cum_sum() // _ROWS_PER_FILE).cast(pl.Int64)
    )
    yield from encounters.join(subjects, on="subject_id").sort("batch").partition_by("batch")


def _write(path: Path, rows: pl.DataFrame) -> None:
    # The standard asks for Arrow's plain strings and lists where Polars has only large ones.
    plain = {
        "code": pa.string(),
        "description": pa.string(),
        "split": pa.string(),
        "parent_codes": pa.list_(pa.string()),
    }
    table = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
    schema = pa.schema((field.name, plain.get(field.name, field.type)) for field in table.schema)
    make_folder(path.parent)
    with path.open("wb") as file:
        pq.write_table(table.cast(schema), file, compression="zstd")


def _description(encounters: pl.DataFrame, snapshot: Snapshot) -> str:
    content = {
        "dataset_name": ", ".join(sorted(encounters["site"].unique())),
        "dataset_version": str(snapshot.versions[EVENTS.name]),
        "etl_name": "lungcast",
        "etl_version": version("lungcast"),
        "meds_version": _MEDS_VERSION,
        "created_at": datetime.now(UTC).isoformat(),
    }
    return json.dumps(content, indent=2)
