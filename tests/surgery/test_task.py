"""`train surgery` and nightly scoring, on a lake."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from lakes import backfill, read

from lungcast.jobs.lake.store import Lake
from lungcast.jobs.models.scoring import score_task
from lungcast.jobs.models.tasks import Request, train_task
from lungcast.jobs.running import running

SETTINGS = """
[study]
folds = 2
trees = 20
tuning = false
oversampling = false
algorithms = ["logistic", "random_forest"]
unselected = []
selection = { forests = 2, counting_trees = 20, every_count_to = 2 }
points.mine = [{ column = "bypass_time", above = 120, points = 1 }]
"""


def operations(folder, first, count):
    """A long bypass leads to a low P/F ratio. Every tenth patient is a child."""
    draw, stays, events = np.random.default_rng(first), [], []
    for number in range(first, first + count):
        start, bypass = datetime(2024, 1, 1) + timedelta(days=number), draw.uniform(60, 180)
        end = start + timedelta(hours=5)
        stay = {"encounter_id": number, "patient_id": number, "age": 70 if number % 10 else 12, "sex": "F"}
        stays.append(stay | {"admit_time": start - timedelta(days=1), "discharge_time": start + timedelta(days=9)})
        pao2 = 240 - 0.6 * bypass + draw.normal(0, 15)
        notes = [
            (0, "procedure", "CABG", ""),
            (-9, "albumin", draw.uniform(3, 5), "g/dL"),
            (4, "bypass_time", bypass, "min"),
        ]
        notes += [(7, "oxygen_device", "IMV", ""), (7, "fio2", 0.5, ""), (7, "pao2", pao2, "mmHg")]
        for hour, concept, value, unit in notes:
            event = {"encounter_id": number, "time": start + timedelta(hours=hour), "type": concept}
            events.append(event | {"value": str(value), "unit": unit, "end_time": end if hour == 0 else None})
    pl.DataFrame(stays).write_csv(folder / f"encounters_{first}.csv")
    pl.DataFrame(events).write_csv(folder / f"events_{first}.csv")


@pytest.fixture(scope="module")
def trained(tmp_path_factory, spark):
    folder, lake = tmp_path_factory.mktemp("surgery"), Lake.at(tmp_path_factory.mktemp("lake"))
    lake.settings_path.write_text(SETTINGS)
    operations(folder, 0, 200)
    assert backfill(lake, "heart", folder) == []
    with running(lake, "train surgery") as run:
        train_task(run, "surgery", Request())
    return folder, lake


def aurocs(lake, split):
    return dict(
        read(lake, "metrics").filter(split=split, subgroup="all", metric="auroc").select("model", "value").rows()
    )


def test_training_compares_models_and_scores_and_scores_everyone(trained):
    _, lake = trained
    found = aurocs(lake, "test")
    assert set(found) == {
        "logistic",
        "random_forest",
        "random_forest_paper",
        "lods",
        "sofa",
        "mods",
        "lips",
        "slip",
        "mine",
    }
    assert found["logistic"] > 0.85 and found["mine"] > 0.7 and found["slip"] == 0.5
    assert read(lake, "study_features").filter(rank=1)["feature"].item() == "bypass_time"
    assert read(lake, "cohort_flow").filter(pl.col("excluded") > 0).select("reason", "remaining").rows() == [
        ("younger than 18", 180)
    ]
    splits = read(lake, "predictions").filter(model="logistic")["split"]
    assert dict(splits.value_counts().rows()) == {"train": 126, "test": 54, None: 20}
    assert "platelets" in read(lake, "study_scores").filter(score="sofa")["missing"][0]


def test_later_operations_are_scored_as_external_and_earlier_results_stand(trained):
    folder, lake = trained
    before = [aurocs(lake, split) for split in ("validation", "test")]
    operations(folder, 200, 80)
    assert backfill(lake, "heart", folder) == []
    with running(lake, "score surgery") as run:
        assert score_task(run, "surgery") > 0
    assert read(lake, "predictions").filter(model="logistic", split="external").height == 72
    assert aurocs(lake, "external")["logistic"] > 0.85
    assert [aurocs(lake, split) for split in ("validation", "test")] == before
