"""The plan's decisions, from scored rows: site, patient_id, encounter_id, time, target, label, score, indeterminate."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import polars as pl

from ...schemas.settings.control import MONTH, Plan
from ...schemas.settings.evaluation import EvaluationSettings
from ...schemas.tables.evaluation import NOT_ENOUGH_DATA
from ..evaluation.metrics import compare, evaluate

_SCORED = ["site", "patient_id", "encounter_id", "time", "target", "label", "score"]


@dataclass(frozen=True)
class Finding:
    """`figures` are columns of `monitoring`."""

    decision: str
    figures: dict[str, Any] = field(default_factory=dict)
    note: str | None = None


def counted(rows: pl.DataFrame) -> dict[str, Any]:
    patient = pl.col("patient_id")
    return rows.select(
        n=pl.len(),
        patients=patient.n_unique(),
        events=patient.filter(pl.col("label") == 1).n_unique(),
        start_time=pl.col("time").min(),
        end_time=pl.col("time").max(),
    ).row(0, named=True)


def enough(rows: pl.DataFrame, settings: EvaluationSettings) -> bool:
    return min(rows.filter(label=label)["patient_id"].n_unique() for label in (0, 1)) >= settings.min_events


def too_few(rows: pl.DataFrame, settings: EvaluationSettings) -> Finding:
    note = f"It takes {settings.min_events} patients with the label and as many without, all new to the model."
    return Finding(NOT_ENOUGH_DATA, counted(rows), note)


def accept(rows: pl.DataFrame, plan: Plan, settings: EvaluationSettings) -> Finding:
    """Whether the AUROC reaches the floor, as Lam et al., 2024 ask of a new site."""
    if not enough(rows, settings):
        return too_few(rows, settings)
    found = evaluate(_tested(rows), settings).filter(metric="auroc").select("low", "high", auroc="value")
    figures = counted(rows) | found.with_columns(abstention=rows["indeterminate"].mean()).row(0, named=True)
    return Finding("passed" if figures["auroc"] >= plan.min_auroc else "failed", figures)


def check(rows: pl.DataFrame, plan: Plan, settings: EvaluationSettings) -> Finding:
    """A month has few events, so its AUROC is often under the floor by chance. It fails if its whole interval is."""
    found = accept(rows, plan, settings)
    if found.decision == "failed" and found.figures["high"] >= plan.min_auroc:
        return replace(found, decision="undecided", note="Under the floor, but within chance. The data is kept.")
    return found


def check_start(check_from: datetime | None, end: datetime, plan: Plan) -> datetime:
    """A check covers the last month, and before it whatever earlier checks could not decide on."""
    return max(min(check_from or end, end - MONTH), end - plan.longest_months * MONTH)


def next_check_from(found: Finding, start: datetime, end: datetime) -> datetime:
    return end if found.decision in ("passed", "failed") else start


def against(candidate: pl.DataFrame, serving: pl.DataFrame, plan: Plan, settings: EvaluationSettings) -> Finding:
    """`accept` for a candidate, with its gain over the serving model on the same rows."""
    found = accept(candidate, plan, settings)
    if found.decision == NOT_ENOUGH_DATA:
        return found
    paired = compare(_tested(candidate), _tested(serving), settings).filter(metric="auroc")
    gain = paired.select(baseline_auroc="baseline_value", gain_low="low", gain_high="high")
    return replace(found, figures=found.figures | gain.row(0, named=True))


def trial(
    candidate: pl.DataFrame, serving: pl.DataFrame, months: float, plan: Plan, settings: EvaluationSettings
) -> Finding:
    """Only a candidate that is shown to be better is promoted. It has been on trial for `months`."""
    found = against(candidate, serving, plan, settings)
    if found.decision == NOT_ENOUGH_DATA:
        return replace(found, decision="refused") if months >= plan.longest_months else found
    if found.figures["gain_low"] > 0:
        return replace(found, decision="promoted")
    if found.figures["gain_high"] < 0:
        return replace(found, decision="refused", note="It is worse than the serving model.")
    if months >= plan.trial_months:
        return replace(found, decision="refused", note="It was not shown to be better in time.")
    return replace(found, decision="undecided")


def months_of_data(admitted: pl.Series, now: datetime) -> int:
    """Whole months since the first admission, but no more than have one: a stray old stay is not a history."""
    months = ((now - admitted).dt.total_seconds() // int(MONTH.total_seconds())).to_numpy()
    return min(int(months.max(initial=0)), len(set(months)))


def _tested(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(*_SCORED, split=pl.lit("test"))
