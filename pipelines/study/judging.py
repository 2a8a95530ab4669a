"""Every model's rows of `metrics`, `curves` and `comparisons`."""

from collections.abc import Sequence

import polars as pl

from ...schemas.contract import Table
from ...schemas.settings.evaluation import EvaluationSettings
from ...schemas.tables.evaluation import COMPARISONS, CURVES, METRICS
from ..evaluation.curves import curves
from ..evaluation.metrics import compare, evaluate
from ..training.model import Model

Findings = list[tuple[Table, pl.DataFrame]]

BASELINE = "logistic"
_SUBGROUPS = ("hospital", "sex", "age", "race")


def judge(scored: pl.DataFrame, models: Sequence[Model], winner: str, settings: EvaluationSettings) -> Findings:
    """`scored` holds all models' rows, as for `evaluate`, with `model`, `encounter_id` and `time`.

    The winner is compared with every other model, each model with logistic regression, and each oversampled one with
    its plain twin.
    """
    own = {model.name: scored.filter(model=model.name) for model in models}
    held_out = {name: rows.filter(pl.col("split").is_in(["test", "external"])) for name, rows in own.items()}
    findings: Findings = []
    for model in models:
        name, named = model.name, pl.lit(model.name).alias("model")
        rows = own[name] if name == winner else own[name].drop(_SUBGROUPS, strict=False)
        findings.append((METRICS, evaluate(rows, settings, model.thresholds).with_columns(named)))
        findings.append((CURVES, curves(rows, settings).with_columns(named)))
        baselines = set(own) if name == winner else {BASELINE, name.removesuffix("_oversampled")} & set(own)
        for other in sorted(baselines - {name}):
            paired = compare(held_out[name], held_out[other], settings)
            findings.append((COMPARISONS, paired.with_columns(named, baseline=pl.lit(other))))
    return findings
