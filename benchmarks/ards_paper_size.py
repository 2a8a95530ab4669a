"""Time `lungcast train ards` on a simulation of the paper's size, and set its AUROC beside the best possible one.

Run `python benchmarks/ards_paper_size.py FOLDER [ENCOUNTERS]`. A lake that is already in FOLDER is used again.
"""

import sys
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score
from timing import lungcast

from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.registration import describe_site, register
from lungcast.jobs.models.summary import Summary
from lungcast.jobs.simulate import simulate
from lungcast.pipelines.simulate.oracle import ards_probability
from lungcast.schemas.tables.clinical import LABELS
from lungcast.schemas.tables.models import PREDICTIONS


def simulated_lake(folder: Path, encounters: int) -> Lake:
    lake = Lake.at(folder / "lake")
    if not lake.snapshot_path.exists():
        for site, files in simulate(folder / "sites", encounters, 7, 1).items():
            register(lake, site, describe_site(lake, site, files))
        lungcast(lake.root, "nightly")
    return lake


def main(folder: Path, encounters: int = 40_703) -> None:
    lake = simulated_lake(folder, encounters)
    seconds = lungcast(lake.root, "train", "ards")
    print(f"\nTrained in {seconds:.0f} s.")

    snapshot, version = lake.snapshot(), Summary.read(lake, "ards").version
    tested = snapshot.read(PREDICTIONS, task="ards", version=version).filter(split="test", target="ards_5")
    tested = tested.join(snapshot.read(LABELS), on=["task", "site", "encounter_id", "time", "target"])
    scores = tested.pivot("model", index=["encounter_id", "value"], values="score")
    truth = pl.read_parquet(folder / "sites/*/truth.parquet").join(scores, on="encounter_id").drop_nulls("algotime")
    truth = truth.with_columns(hidden_state=ards_probability(truth))
    print(
        f"AUROC for ards_5 on {truth.height} of {scores.height} test stays, {truth['value'].sum():.0f} of them cases:"
    )
    for name in [*scores.columns[2:], "hidden_state"]:
        print(f"  {name:16} {roc_auc_score(truth['value'], truth[name]):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
