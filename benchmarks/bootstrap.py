"""Time the evaluation against a scikit-learn loop, and count how often its intervals hold the truth.

Run `python benchmarks/bootstrap.py [speed|study|coverage]`. It fails if the two ways of resampling disagree.
"""

import sys
import time

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from lungcast.pipelines.evaluation.bootstrap import Resamples
from lungcast.pipelines.evaluation.measures import measure
from lungcast.pipelines.evaluation.metrics import compare, evaluate
from lungcast.pipelines.evaluation.ranking import Ranking, ranked
from lungcast.schemas.settings.evaluation import EvaluationSettings

SETTINGS = EvaluationSettings()
LOOPED = 30  # Every turn of the loop costs the same, so it is timed on this many and scaled up.


def scored(seed: int, patients: int, rows_each: int, base: float = -3.5, target: str = "t") -> pl.DataFrame:
    """Calibrated scores of one split. A patient's rows share a risk and tend to share a label."""
    random = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), rows_each)
    score = expit(base + random.normal(0, 1.2, patients)[patient] + random.normal(0, 0.5, len(patient)))
    rows = {"patient_id": patient, "score": score, "label": random.random(patients)[patient] < score}
    constants = {"site": pl.lit("s"), "target": pl.lit(target), "split": pl.lit("test"), "time": pl.lit(0)}
    frame = pl.DataFrame(rows).with_columns(encounter_id=pl.int_range(pl.len()), **constants)
    return frame.cast({"patient_id": pl.String, "encounter_id": pl.String})


def speed() -> None:
    evaluate(scored(0, 1000, 1), SETTINGS)  # Loads the compiled kernel.
    for patients, rows_each in ((1_000_000, 1), (20_000, 50)):
        frame = scored(0, patients, rows_each)
        start = time.perf_counter()
        evaluate(frame, SETTINGS, {"t": 0.05})
        ours = time.perf_counter() - start

        ranking = Ranking.of(next(ranked(frame))[1])
        resamples = Resamples.draw(patients, LOOPED, SETTINGS.seed)
        # The loop gets the same weights for free, and rows in the order in which they came.
        rows = ranking.take(np.argsort(ranking.patient, kind="stable"))
        weights = [resamples.weights(resample)[rows.patient] for resample in range(LOOPED)]
        start = time.perf_counter()
        looped = [roc_auc_score(rows.label, rows.score, sample_weight=weight) for weight in weights]
        theirs = (time.perf_counter() - start) * SETTINGS.resamples / LOOPED
        np.testing.assert_allclose(measure(ranking, resamples, None, 10, True)["auroc"][1:], looped, rtol=1e-9)
        print(
            f"{frame.height:,} rows of {patients:,} patients: all 11 metrics {ours:.1f} s, "
            f"scikit-learn's AUROC {theirs:.0f} s, {theirs / ours:.0f}x"
        )


def study() -> None:
    random, n = np.random.default_rng(0), 40_000
    hospital = random.integers(0, 7, n)
    people = {
        "hospital": hospital.astype(str),
        "split": np.array(["train"] * 4 + ["validation", "test", "test"])[hospital],
        "sex": random.choice(["female", "male"], n),
        "age": random.uniform(18, 95, n),
        "race": random.choice(list("abcde"), n),
        "known": random.random(n) < 0.01,
    }
    bases = [-4.0] * 5 + [-3.0, -3.0, -1.0, 1.0, -1.5, 0.5, -4.5, -3.5]
    targets = [scored(i, n, 1, base, f"t{i}").with_columns(**people) for i, base in enumerate(bases)]
    frame, thresholds = pl.concat(targets), {f"t{i}": float(expit(base)) for i, base in enumerate(bases)}
    evaluate(scored(0, 1000, 1), SETTINGS)
    start = time.perf_counter()
    rows = sum(evaluate(frame, SETTINGS, thresholds).height for _model in range(2))
    print(f"2 models, 13 targets, {n:,} encounters: {rows:,} rows of metrics in {time.perf_counter() - start:.1f} s")


def coverage(runs: int = 400) -> None:
    truth = evaluate(scored(10**6, 3_000_000, 1), EvaluationSettings(resamples=100), {"t": 0.05})
    table = truth.select("metric")
    for patients, rows_each in ((400, 1), (2000, 1), (2000, 10)):
        frames = [scored(seed, patients, rows_each) for seed in range(runs)]
        found = pl.concat(evaluate(frame, SETTINGS, {"t": 0.05}) for frame in frames)
        found = found.drop_nulls("value").join(truth.select("metric", truth="value"), on="metric")
        covered = pl.col("truth").is_between("low", "high").mean().round(3).alias(f"{patients} x {rows_each}")
        table = table.join(found.group_by("metric").agg(covered), on="metric", maintain_order="left")
        print(f"{patients} patients x {rows_each} rows: {found['positives'].mean() / rows_each:.0f} events")
    with pl.Config(tbl_rows=-1):
        print(table)

    def noisy(frame: pl.DataFrame, seed: int) -> pl.DataFrame:
        return frame.with_columns(pl.col("score") * np.random.default_rng([seed, 1]).uniform(0.2, 1, frame.height))

    pairs = ((noisy(frame, 2 * seed), noisy(frame, 2 * seed + 1)) for seed, frame in enumerate(frames))
    tests = pl.concat(compare(*pair, SETTINGS) for pair in pairs)
    print("Two equally good models, p < 0.05:", dict(tests.group_by("metric").agg((pl.col("p") < 0.05).mean()).rows()))


if __name__ == "__main__":
    parts = {"speed": speed, "study": study, "coverage": coverage}
    for name in sys.argv[1:] or parts:
        parts[name]()
