"""The sepsis task on the PhysioNet 2019 challenge: cross-validated, or carried from one hospital to the other.

Run `python benchmarks/physionet_2019.py DATA FOLDER SITE`, where DATA holds training_setA.tar.gz and
training_setB.tar.gz, and SITE is the hospital to train at: A, B or both.
"""

import sys
from pathlib import Path

import polars as pl
import tomlkit
from physionet_shared import loaded, lungcast, paired, show, show_cross_validation, tested, untuned_lightgbm

from lungcast.jobs.lake.store import Lake
from lungcast.jobs.running import running


def cross_validate(lake: Lake) -> None:
    settings = tomlkit.parse(lake.settings_path.read_text())
    # With so small a share, no patient is set aside as a test split.
    lake.settings_path.write_text(tomlkit.dumps(settings | {"evaluation": {"test_share": 1e-12}}))
    lungcast(lake, "train", "sepsis", "--train", "A,B")
    show_cross_validation(lake, "sepsis", "utility", "auroc", "auprc")


def carry(lake: Lake, home: str, away: str) -> None:
    lungcast(lake, "train", "sepsis", "--train", home, "--test", away)
    show_cross_validation(lake, "sepsis", "utility", "auroc")
    with running(lake, "benchmark") as run:
        scores, train, test = tested(run, "sepsis", home, away, pl.col("label").is_not_null())
    show(f"All of {away}, against an untuned LightGBM", paired(scores, untuned_lightgbm(train, test)))


def main(data: Path, folder: Path, home: str) -> None:
    lake = loaded(folder, "physionet2019", {name: [data / f"training_set{name}.tar.gz"] for name in "AB"})
    if home == "both":
        cross_validate(lake)
    else:
        carry(lake, home, "AB".replace(home, ""))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
