"""The study, with default settings, on two open data sets.

python benchmarks/study_open_data.py infarction MI.data.gz FOLDER
python benchmarks/study_open_data.py physionet FOLDER_WITH_SET_A_AND_B FOLDER
"""

import sys
from datetime import timedelta
from pathlib import Path

import polars as pl
from timing import lungcast

from lungcast.jobs.lake.store import Lake
from lungcast.pipelines.surgery.oxygenation import readings
from lungcast.schemas.tables.clinical import ENCOUNTERS, EVENTS

# Columns of the UCI table, counted from 1: those recorded after admission, and the complications.
AFTER_ADMISSION, COMPLICATIONS, OEDEMA = [93, 94, 95, *range(100, 106)], range(113, 125), 118
PREDICTED = pl.col("icu_admit_time") + timedelta(hours=6)


def infarction(source: Path, folder: Path) -> None:
    """Pulmonary oedema after myocardial infarction, from what is known at admission."""
    names = [{1: "id", OEDEMA: "oedema"}.get(number, f"column_{number}") for number in range(1, 125)]
    pl.read_csv(source, has_header=False, infer_schema=False, new_columns=names).write_csv(folder / "infarction.csv")
    later = ",".join(f"column_{number}" for number in (*AFTER_ADMISSION, *COMPLICATIONS) if number != OEDEMA)
    lungcast(folder / "lake", "study", folder / "infarction.csv", "--outcome", "oedema", "--ignore", later)


def physionet(source: Path, folder: Path) -> None:
    """Set A is split 7:3, and set B is held out whole."""
    for name in "ab":
        (folder / name).mkdir()
        (folder / name / f"set-{name}.tar.gz").symlink_to(source.resolve() / f"set-{name}.tar.gz")
        lungcast(folder / "lake", "backfill", name, folder / name, "--format", "physionet2012")
        at_hour_6(Lake.at(folder / "lake"), name).write_csv(folder / f"{name}.csv")
    options = ["--outcome", "criterion_met", "--external", folder / "b.csv", "--compare", "pf_ratio_alone"]
    lungcast(folder / "lake", "study", folder / "a.csv", *options)
    pairs = "comparisons JOIN models USING (task, model, version) WHERE serving AND baseline = 'pf_ratio_alone'"
    lungcast(
        folder / "lake", "sql", f"SELECT comparisons.split, difference, low, high, p FROM {pairs} AND metric = 'auroc'"
    )


def at_hour_6(lake: Lake, site: str) -> pl.DataFrame:
    """Cardiac-surgery stays that have a P/F ratio and have not met the criterion: their inputs, and whether they do."""
    snapshot = lake.snapshot()
    stays = snapshot.read(ENCOUNTERS, site=site).filter(unit="Cardiac Surgery Recovery Unit")
    stays = stays.select("encounter_id", "patient_id", "age", "sex", predicted=PREDICTED)
    events = snapshot.read(EVENTS, site=site).join(stays, on="encounter_id").sort("time", "value")
    known = events.filter(pl.col("known_time") < pl.col("predicted"))
    value, ratio = pl.col("value"), pl.col("ratio").sort_by("time", "ratio")
    gases = readings(known, "berlin").group_by("encounter_id")
    gases = gases.agg(met=pl.col("grade").max() > 0, pf_ratio=ratio.last(), pf_ratio_low=ratio.min())
    later = readings(events, "berlin").join(stays, on="encounter_id").filter(pl.col("time") >= pl.col("predicted"))
    labels = later.group_by("encounter_id").agg(criterion_met=pl.col("grade").max() > 0)
    summaries = known.drop_nulls("value").group_by("encounter_id", "concept")
    summaries = summaries.agg(last=value.last(), low=value.min(), high=value.max())
    inputs = summaries.pivot("concept", index="encounter_id", sort_columns=True)
    free = stays.join(gases.filter(~pl.col("met")), on="encounter_id")
    table = free.join(labels, on="encounter_id").join(inputs, on="encounter_id").sort("encounter_id")
    print(
        f"Set {site}: {stays.height} stays, {gases.height} with a P/F ratio by hour 6, {free.height} of them free of "
        f"the criterion, and {table.height} of those with a later ratio."
    )
    return table.drop("encounter_id", "predicted", "met").with_columns(pf_ratio_alone="pf_ratio")


if __name__ == "__main__":
    Path(sys.argv[3]).mkdir(parents=True)
    {"infarction": infarction, "physionet": physionet}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
