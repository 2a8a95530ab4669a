"""Race paper A's network, on two ranks reading from Petastorm, against a stock loop on two threads.

Run `python benchmarks/training.py [FOLDER [SEEDS [EPOCHS]]]`. Examples that are already in FOLDER are used again.
Lungcast's clock includes reading and the stock loop's does not. Neither includes imports or starting processes.
"""

import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
from plain_logs import DATA
from training_data import simulated
from training_stock import Lap, compare, our_laps, stock_laps, trial_of

from lungcast.jobs.lake.run import Run
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.models.fitting import Fitter
from lungcast.jobs.models.ranks import run_ranks
from lungcast.jobs.models.tensors import Tensors
from lungcast.pipelines.ards.models import build_network, tree_matrix
from lungcast.pipelines.training.examples import Labelled
from lungcast.pipelines.training.model import Trial
from lungcast.pipelines.training.networks import Fit
from lungcast.pipelines.training.team import Team
from lungcast.schemas.settings import Settings
from lungcast.schemas.settings.ards import TARGETS

CORES = 2
WARM_UP = 160


def written(run: Run, data: Labelled) -> Fitter:
    tensors = Tensors.of(run.lake, "race", run.run_id, data.examples.steps.shape[1], TARGETS)
    parts = [Labelled(rows, data.examples.take(rows), data.targets[rows]) for rows in np.array_split(data.rows, 7)]
    tensors.materialise(run, lambda part: (part, pl.DataFrame({"row": part.rows})), parts)
    return Fitter(tensors, build_network, tree_matrix)


def in_ranks(fitter: Fitter, trials: list[Trial], team: Team) -> list[tuple[list[Lap], bool, int, float]]:
    """Each trial's laps, whether it used bfloat16, its number of parts, and the longest that a rank waited for data."""
    found = []
    for trial in trials:
        laps, fit = our_laps(partial(Fit, build_network, trial, fitter.stream(trial, team.rank, team.size), team))
        found.append((laps, fit.bfloat16, fit.stream.parts, team.joined(np.array([fit.stream.waited])).max()))
    return found


def main(folder: Path, seeds: int = 3, epochs: int = 3) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.set_num_threads(CORES)
    data, run = simulated(folder), Run(Lake.at(folder / "tensor-lake"), Settings(), "benchmark", {})
    fitter, load = written(run, data), os.getloadavg()[0]
    usual = [trial_of(data, seed, epochs) for seed in range(seeds)]
    plain = [trial_of(data, seed, epochs, bfloat16=False) for seed in range(seeds)]
    streamed = trial_of(data, 0, epochs, memory_mb=fitter.tensors.size() / CORES / 2**21)
    warm = Trial(trial_of(data, 0, 1).model, usual[0].train[:WARM_UP], usual[0].validation)

    # Executors cannot import this folder, so its functions travel to them whole.
    from pyspark import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[our_laps.__module__])
    _, *ours, parted = run_ranks(run, CORES, partial(in_ranks, fitter, [warm, *usual, *plain, streamed]))
    fitter.tensors.remove()
    _, *stock = (stock_laps(trial, data, "cpu") for trial in [warm, *usual])

    print(f"{len(data.rows):,} stays of {data.examples.lengths.mean():.0f} steps on average; load average {load:.1f}.")
    for title, own in (("Default settings", ours[:seeds]), ("bfloat16 = false", ours[seeds:])):
        compare(f"{title}, which ran in {'bfloat16' if own[0][1] else 'float32'}", stock, [one[0] for one in own])
    print("\nWaiting for Petastorm")
    for laps, _, parts, waited in (ours[0], parted):
        print(f"  in {parts} part(s): {waited / laps[-1].seconds:.1%} of {laps[-1].seconds:.1f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DATA / "training", *map(int, sys.argv[2:]))
