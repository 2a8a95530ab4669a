"""`lungcast study` and `lungcast predict`, from a file to the lake and back."""

import io

import polars as pl
import pytest
from click.testing import CliRunner
from lakes import read
from sklearn.metrics import roc_auc_score

from lungcast.cli.main import lungcast
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.models.scoring import score_changes
from lungcast.jobs.running import running
from lungcast.schemas.errors import LungcastError

SETTINGS = """
[study]
folds = 2
trees = 20
tuning = false
algorithms = ["logistic", "decision_tree", "random_forest"]
unselected = ["logistic"]
selection = { forests = 2, counting_trees = 20, every_count_to = 4 }
"""
# Names that polars, or the study itself, could take for something else.
AWKWARD = {"noise_0": "time", "noise_1": "split", "noise_2": "*", "noise_3": "^a.*$", "albumin": "Albumin, g/L"}


def run(*arguments):
    return CliRunner().invoke(lungcast, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def studied(tmp_path_factory, spark, patients):
    folder = tmp_path_factory.mktemp("study")
    (folder / "lake").mkdir()
    (folder / "lake" / "lungcast.toml").write_text(SETTINGS)
    patients().with_columns(coded=pl.col("ards")).rename(AWKWARD).write_csv(folder / "main.csv")
    patients(200, seed=1).rename(AWKWARD).write_parquet(folder / "other.parquet")
    options = ["--external", folder / "other.parquet", "--compare", "slip", "--lake", folder / "lake"]
    return folder, Lake.at(folder / "lake"), run("study", folder / "main.csv", "--outcome", "ARDS", *options)


def test_metrics_follow_from_the_predictions_and_the_file(studied):
    folder, lake, printed = studied
    winner = read(lake, "models").filter("serving")["model"].item()
    outcome = pl.read_csv(folder / "main.csv")["ards"]
    scores = read(lake, "predictions").filter(model=winner, split="test")
    auroc = roc_auc_score(outcome.gather(scores["encounter_id"].cast(pl.Int64) - 1), scores["score"])
    metrics = read(lake, "metrics").filter(model=winner)
    assert metrics.filter(split="test", metric="auroc").select("value", "n").row(0) == (pytest.approx(auroc), 150)
    assert metrics.filter(split="external", metric="f1")["low"].item() > 0.3
    assert f"{auroc:.3f} (" in printed and f"{winner} won" in printed
    assert "coded: left out: it gives the outcome away" in printed


def test_every_table_of_results_is_filled(studied):
    _, lake, _ = studied
    tables = ["comparisons", "curves", "cohort_flow", "cohort_statistics", "attributions"]
    tables += [name for name in lake.snapshot().versions if name.startswith("study_")]
    assert len(tables) == 12 and all(read(lake, name).height for name in tables)
    assert read(lake, "comparisons").filter(model="random_forest_oversampled", baseline="random_forest").height == 6


def test_the_winner_scores_new_patients_as_it_scored_the_external_ones(studied):
    folder, lake, _ = studied
    new = pl.read_parquet(folder / "other.parquet").drop("ards").with_columns(patient=pl.lit("=1+1"))
    new.write_csv(folder / "new.csv")
    scored = pl.read_csv(io.StringIO(run("predict", folder / "new.csv", "--id", "patient", "--lake", lake.root)))
    stored = read(lake, "predictions").join(read(lake, "models").filter("serving"), on="model").filter(split="external")
    assert scored["score"].to_list() == pytest.approx(stored.sort(pl.col("encounter_id").cast(int))["score"].to_list())
    assert scored["unknown"].sum() == new["Albumin, g/L"].null_count()
    assert scored["id"][0] == "'=1+1"
    new.drop("copd").write_csv(folder / "new.csv")
    with pytest.raises(LungcastError, match="has no column copd"):
        run("predict", folder / "new.csv", "--lake", lake.root)


def test_a_night_leaves_a_study_alone(studied):
    with running(studied[1], "nightly") as night:
        score_changes(night)
    assert night.problems == []


def test_a_faulty_table_leaves_no_lake(studied):
    folder = studied[0]
    with pytest.raises(LungcastError, match="has no column death"):
        run("study", folder / "main.csv", "--outcome", "death", "--lake", folder / "unused")
    assert not (folder / "unused").exists()
