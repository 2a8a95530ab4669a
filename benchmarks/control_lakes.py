"""The lakes of the change control benchmarks. One that is already in its folder is used again."""

from datetime import date
from pathlib import Path

import polars as pl

from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.loading import load_site
from lungcast.jobs.load.rebuild import refresh
from lungcast.jobs.load.registration import describe_site, register
from lungcast.jobs.models.registry import serving_versions
from lungcast.jobs.models.tasks import Request, train_task
from lungcast.jobs.running import running
from lungcast.jobs.simulate import simulate
from lungcast.pipelines.simulate.scenario import Shift

SHIFT = Shift("alder", date(2024, 1, 1), 1.0)

_VENTIO = """
training = { models = ["ventio"], folds = 1, most_rows = 60000 }
models.ventio = { layers = [32, 16], epochs = 8, ranks = 1, reasons = 0 }
"""
_SEPSIS = "training = { folds = 1, most_rows = 100000 }"


def simulated_lake(folder: Path) -> Lake:
    """`home` trains a small Vent.io on 2022. `away` has 2023 and 2024, and the shift."""
    lake = Lake.at(folder / "lake")
    if not lake.snapshot_path.exists():
        home = simulate(folder / "home", 12_000, 1, 1, start=date(2022, 1, 1), days=365)
        away = simulate(folder / "away", 36_000, 1, 2, shift=SHIFT)
        _write_tasks(lake, ventilation=_VENTIO, mortality="enabled = false", sepsis="enabled = false")
        lake.settings_path.write_text("control.ventilation = { drift_days = 15 }\n")
        for site, files in (("home", home), ("away", away)):
            _load(lake, site, _intensive_care(files["alder"], folder / f"{site}-icu", site))
    if not serving_versions(lake.snapshot()):
        train(lake, "ventilation", "home", "away")
    return lake


def physionet_lake(folder: Path, sets: dict[str, Path], home: str) -> Lake:
    lake = Lake.at(folder / f"from-{home}")
    _write_tasks(lake, sepsis=_SEPSIS)
    if not lake.snapshot_path.exists():
        lake.settings_path.write_text("control.sepsis = { new_site_months = 0, late_days = 0 }\n")
        for site, files in sets.items():
            _load(lake, site, files, format="physionet2019")
    if not serving_versions(lake.snapshot()):
        train(lake, "sepsis", home, "AB".replace(home, ""))
    return lake


def train(lake: Lake, task: str, home: str, away: str) -> None:
    with running(lake, f"train {task}") as run:
        refresh(run)
        train_task(run, task, Request(train=[home], test=[away]))


def _write_tasks(lake: Lake, **tasks: str) -> None:
    (lake.root / "tasks").mkdir(parents=True, exist_ok=True)
    for name, text in tasks.items():
        (lake.root / "tasks" / f"{name}.toml").write_text(text)


def _load(lake: Lake, site: str, files: Path, **options: str) -> None:
    register(lake, site, describe_site(lake, site, files, **options))
    with running(lake, "backfill") as run:
        load_site(run, site)


def _intensive_care(files: Path, folder: Path, hospital: str) -> Path:
    """The task predicts for no other stays. Ids begin with the admission, so shards fill as they do night by night."""
    folder.mkdir(exist_ok=True)
    stays = pl.scan_csv(files / "encounters-*.csv", infer_schema=False).drop_nulls("icu_admit_time")
    dated = pl.col("admit_time").str.head(10) + pl.col("encounter_id")
    stays.with_columns(encounter_id=dated, hospital=pl.lit(hospital)).sink_parquet(folder / "encounters.parquet")
    events = pl.scan_csv(files / "events-*.csv", infer_schema=False)
    events = events.join(stays.select("encounter_id", "admit_time").unique(), on="encounter_id", maintain_order="left")
    events.with_columns(encounter_id=dated).drop("admit_time").sink_parquet(folder / "events.parquet")
    return folder
