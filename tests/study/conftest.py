from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from lungcast.pipelines.study.table import TableRequest, table_cohort
from lungcast.schemas.settings import Settings

SMALL = {
    "folds": 2,
    "trees": 24,
    "tuning": False,
    "explained": 12,
    "selection": {"forests": 3, "ranking_trees": 15, "counting_trees": 30, "every_count_to": 5},
}


@pytest.fixture(scope="session")
def small():
    """Settings for a quick study."""

    def settings(seed=0, **study):
        return Settings.model_validate({"study": SMALL | study, "evaluation": {"resamples": 100, "seed": seed}})

    return settings


@pytest.fixture(scope="session")
def patients():
    """A table in which albumin, COPD and the operation decide the outcome, and `noise_*` does not."""

    def table(rows=500, seed=0, noise=6):
        draw = np.random.default_rng(seed)
        albumin, copd = draw.normal(38, 5, rows).round(1), draw.random(rows) < 0.3
        operation = draw.choice(["CABG", "valve", "both"], rows)
        odds = -2.4 - 0.22 * (albumin - 38) + 1.8 * copd + 1.8 * (operation == "both")
        columns = {"patient": [f"p{seed}-{i}" for i in range(rows)], "albumin": albumin, "operation": operation}
        columns |= {"copd": np.where(copd, "yes", "no"), "ards": (draw.logistic(size=rows) < odds).astype(int)}
        table = pl.DataFrame(columns | {f"noise_{i}": draw.normal(size=rows).round(3) for i in range(noise)})
        return table.with_columns(albumin=pl.when(pl.Series(draw.random(rows) > 0.06)).then("albumin"))

    return table


@pytest.fixture(scope="session")
def cohort_of(tmp_path_factory, small):
    def cohort(table, settings=None, external=None, **options):
        folder = tmp_path_factory.mktemp("table")
        table.write_csv(folder / "main.csv")
        if external is not None:
            external.write_csv(folder / "other.csv")
            options["external"] = str(folder / "other.csv")
        request = TableRequest(str(folder / "main.csv"), "ards", **options)
        return table_cohort(request, settings or small(), datetime(2024, 1, 1, tzinfo=UTC))[0]

    return cohort
