"""Train on set A of the PhysioNet 2012 challenge with the default settings, and test on set B.

Run `python benchmarks/physionet_2012.py DATA FOLDER TASK`, where TASK is mortality or ventilation, and DATA holds
set-a.tar.gz, set-b.tar.gz and their Outcomes files.
"""

import sys
from pathlib import Path

import polars as pl
from physionet_shared import loaded, paired, show, show_cross_validation, tested, untuned_lightgbm
from timing import lungcast

from lungcast.jobs.running import running

# A record ends at hour 48, so only up to hour 24 is the whole of the next day on it.
JUDGED = {"mortality": pl.col("hour") == 48, "ventilation": pl.col("hour") <= 24}
GAP = (pl.col("onset_time") - pl.col("time") >= pl.duration(hours=2)).fill_null(True)


def main(data: Path, folder: Path, task: str) -> None:
    sites = {name: [data / f"set-{name}.tar.gz", data / f"Outcomes-{name}.txt"] for name in "ab"}
    lake = loaded(folder, "physionet2012", sites)
    lungcast(lake.root, "train", task, "--train", "a", "--test", "b")
    show_cross_validation(lake, task, "auroc", "auprc")

    with running(lake, "benchmark") as run:
        scores, train, test = tested(run, task, "a", "b", JUDGED[task] & pl.col("label").is_not_null())
    baseline = untuned_lightgbm(train, test)
    show("Every stay of set B, against an untuned LightGBM", paired(scores, baseline))
    if task == "ventilation":
        show("Without the last 2 hours before ventilation", paired(scores, baseline, GAP))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
