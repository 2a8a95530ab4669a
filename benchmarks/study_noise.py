"""The study on 126 columns of pure noise. A test AUROC away from 0.5 would show a leak.

Run `python benchmarks/study_noise.py`. It fails if the winner's mean over the seeds is three standard errors from 0.5.
Every patient has two nearly equal rows, so a split or a fold that parted them would show too.
"""

import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from lungcast.jobs.spark import session
from lungcast.pipelines.study.storage import score_rows
from lungcast.pipelines.study.study import run_study
from lungcast.pipelines.study.table import TableRequest, table_cohort
from lungcast.schemas.settings import Settings

SEEDS, PATIENTS, COLUMNS, PREVALENCE = 20, 300, 126, 0.2
REDUCED = {
    "folds": 3,
    "trees": 45,
    "tuning": False,
    "explained": 0,
    "selection": {"forests": 10, "counting_trees": 40, "every_count_to": 6},
}


def aurocs(seed: int) -> list[tuple[str, float, float]]:
    """Each model's test and cross-validated AUROC, and the winner's."""
    draw, patient = np.random.default_rng(seed), np.repeat(np.arange(PATIENTS), 2)
    noise = draw.normal(size=(PATIENTS, COLUMNS))[patient] + draw.normal(0, 0.1, (len(patient), COLUMNS))
    table = pl.DataFrame(np.where(draw.random(noise.shape) < 0.03, np.nan, noise))
    table = table.with_columns(patient_id=patient, ards=(draw.random(PATIENTS) < PREVALENCE)[patient])
    settings = Settings.model_validate({"study": REDUCED, "evaluation": {"seed": seed}})
    with tempfile.TemporaryDirectory() as folder:
        table.write_parquet(path := Path(folder) / "noise.parquet")
        cohort, _ = table_cohort(TableRequest(str(path), "ards"), settings, datetime.now(UTC))
    study, test = run_study(cohort, settings), cohort.where(pl.col("split") == "test")
    tuning = next(rows for contract, rows in study.findings if contract.name == "study_tuning")
    crossed = dict(tuning.select("model", "auroc").rows())
    tested = {
        one.name: roc_auc_score(test.label, score_rows(one, test.cases, test.inputs)["score"]) for one in study.models
    }
    names = {"winner": study.winner} | {name: name for name in tested}
    return [(title, tested[name], crossed[name]) for title, name in names.items()]


def main() -> None:
    found = session(Settings().spark).sparkContext.parallelize(range(SEEDS), SEEDS).flatMap(aurocs).collect()
    rows = pl.DataFrame(found, ["model", "test", "crossed"], orient="row").group_by("model", maintain_order=True)
    means = rows.agg(pl.col("test").mean(), error=pl.col("test").std() / SEEDS**0.5, crossed=pl.col("crossed").mean())
    for model, test, error, crossed in means.rows():
        print(f"{model:26} test {test:.3f}, standard error {error:.3f}; cross-validation {crossed:.3f}")
    sys.exit(abs(means["test"][0] - 0.5) > 3 * means["error"][0])


if __name__ == "__main__":
    main()
