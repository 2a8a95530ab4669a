"""The whole command, with default settings, on 2,000 rows and 126 columns of which six matter.

Run `python benchmarks/study_planted.py FOLDER`. It prints the time, and how each of the six was ranked.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from timing import lungcast

from lungcast.jobs.lake.store import Lake
from lungcast.schemas.tables.models import PREDICTIONS
from lungcast.schemas.tables.study import STUDY_FEATURES

ROWS, COLUMNS = 2000, 126


def planted_table() -> tuple[pl.DataFrame, np.ndarray]:
    """The table, and each row's true log odds."""
    draw = np.random.default_rng(0)
    x, flag, level = draw.normal(size=(ROWS, COLUMNS - 2)), draw.random(ROWS) < 0.2, draw.choice(list("abcd"), ROWS)
    odds = -4.2 + 0.8 * x[:, 0] - 0.7 * x[:, 1] + 1.6 * (x[:, 2] > 0.7) + 0.5 * x[:, 3] ** 2
    odds += 1.4 * flag + 1.4 * (level == "c")
    names = ["planted_up", "planted_down", "planted_step", "planted_bowl", *(f"noise_{i}" for i in range(COLUMNS - 6))]
    table = pl.DataFrame(np.where(draw.random(x.shape) < 0.03, np.nan, x.round(3)), names)
    return table.with_columns(
        planted_flag=flag, planted_level=pl.Series(level), ards=draw.logistic(size=ROWS) < odds
    ), odds


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    table, odds = planted_table()
    table.write_csv(folder / "planted.csv")
    seconds = lungcast(folder / "lake", "study", folder / "planted.csv", "--outcome", "ards")
    snapshot = Lake.at(folder / "lake").snapshot()
    planted = snapshot.read(STUDY_FEATURES).filter(pl.col("feature").str.starts_with("planted")).sort("rank")
    tested = snapshot.read(PREDICTIONS).filter(split="test", model="logistic")["encounter_id"].cast(pl.Int64) - 1
    print(planted.select("feature", "rank", "selected", "selected_share"))
    print(f"The true log odds have a test AUROC of {roc_auc_score(table['ards'][tested], odds[tested]):.3f}.")
    print(f"The command took {seconds:.0f} s.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
