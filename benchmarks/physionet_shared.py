"""What the two PhysioNet benchmarks share."""

import shutil
from pathlib import Path

import polars as pl
from lightgbm import LGBMClassifier
from timing import lungcast

from lungcast.jobs.lake.run import Run
from lungcast.jobs.lake.store import Lake, Snapshot
from lungcast.jobs.models.registry import load_release, serving_version
from lungcast.jobs.models.shard import shards_of
from lungcast.jobs.tasks.scorer import FileScorer
from lungcast.pipelines.evaluation.metrics import compare
from lungcast.pipelines.evaluation.subgroups import MOMENT
from lungcast.pipelines.tasks.models import Rows
from lungcast.schemas.settings.evaluation import EvaluationSettings
from lungcast.schemas.tables.evaluation import METRICS
from lungcast.schemas.tables.models import PREDICTIONS

SETTINGS = EvaluationSettings()


def loaded(folder: Path, format: str, sites: dict[str, list[Path]]) -> Lake:
    """A lake with a site for each set. One that is already in the folder is used again."""
    lake = Lake.at(folder / "lake")
    for site, files in sites.items():
        if site not in lake.settings().sites:
            (folder / site).mkdir(parents=True, exist_ok=True)
            for file in files:
                shutil.copyfile(file, folder / site / file.name)
            lungcast(lake.root, "backfill", site, folder / site, "--format", format)
    return lake


def show(title: str, rows: pl.DataFrame) -> None:
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=4, tbl_hide_dataframe_shape=True):
        print(f"\n{title}\n{rows}", flush=True)


def show_cross_validation(lake: Lake, task: str, *metrics: str) -> None:
    rows = lake.snapshot().read(METRICS, task=task)
    rows = rows.filter(
        pl.col("metric").is_in(metrics), version=rows["version"].max(), split="validation", subgroup="all"
    )
    show("Cross-validation inside the training data", rows.select("model", "metric", "value", "low", "high", "n"))


def read_rows(scorer: FileScorer, snapshot: Snapshot, site: str, wanted: pl.Expr) -> Rows:
    found = (scorer.moments(shard) for shard in shards_of(snapshot, site=site))
    return scorer.rows(pl.concat(moments.filter(wanted) for moments in found if moments.height))


def tested(run: Run, task: str, home: str, away: str, wanted: pl.Expr) -> tuple[dict[str, pl.DataFrame], Rows, Rows]:
    """Each model's stored scores for the wanted rows of the test site, and both sites' wanted rows."""
    snapshot = run.lake.snapshot()
    release = load_release(snapshot, task, serving_version(snapshot, task))
    train, test = (read_rows(FileScorer(release, run.settings), snapshot, site, wanted) for site in (home, away))
    stored = snapshot.read(PREDICTIONS, task=task, version=release.version).select(*MOMENT, "model", "target", "score")
    scores = {model.name: test.frame.join(stored.filter(model=model.name), on=MOMENT) for model in release.models}
    return scores, train, test


def untuned_lightgbm(train: Rows, test: Rows) -> pl.DataFrame:
    """The library's defaults, on the same inputs."""
    model = LGBMClassifier(verbose=-1).fit(train.inputs, train.frame["label"].to_numpy())
    return test.frame.with_columns(score=model.booster_.predict(test.inputs))


def paired(scores: dict[str, pl.DataFrame], baseline: pl.DataFrame, rows: pl.Expr | bool = True) -> pl.DataFrame:
    """Each model against the baseline, on these rows."""
    target = next(iter(scores.values()))["target"][0]
    names = {"split": pl.lit("test"), "target": pl.lit(target)}
    found = pl.concat(
        compare(own.filter(rows).with_columns(**names), baseline.with_columns(**names), SETTINGS).with_columns(
            model=pl.lit(model)
        )
        for model, own in scores.items()
    )
    columns = ["model", "metric", "value", "baseline_value", "difference", "low", "high", "n", "positives"]
    return found.filter(pl.col("metric") != "brier").select(columns)
