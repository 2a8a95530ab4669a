"""The tables that follow from the ARDS task's predictions, and change whenever those do."""

from functools import partial

import polars as pl

from ...pipelines.ards.cohort import ENCOUNTER, EXCLUSIONS
from ...pipelines.ards.judging import benefit_cohort, first_scores, measured, with_labels
from ...pipelines.ards.models import GRU
from ...pipelines.benefit.estimates import estimate_benefit
from ...pipelines.benefit.severity import SEVERITY_BINS, with_severity
from ...pipelines.evaluation.cohort import apply_exclusions
from ...pipelines.evaluation.curves import curves
from ...pipelines.evaluation.metrics import compare
from ...pipelines.training.model import Model
from ...schemas.tables.clinical import BINS_HOURLY
from ...schemas.tables.evaluation import BENEFIT_ESTIMATES, COHORT_FLOW, COMPARISONS, CURVES, METRICS
from .. import progress
from ..lake.run import Run
from ..lake.store import Snapshot
from ..models.registry import Release
from ..models.results import Results


def add_results(
    run: Run, results: Results, snapshot: Snapshot, release: Release, stays: pl.DataFrame, predictions: pl.DataFrame
) -> None:
    settings = run.settings.evaluation
    scores = {model.name: predictions.filter(model=model.name) for model in release.models}
    networks = {model.purpose: model.name for model in release.models if model.kind == GRU}
    with progress.step("Evaluating"):
        for model in release.models:
            own, network = scores[model.name], networks[model.purpose]
            scored, add = with_labels(own.drop_nulls("split"), stays), partial(results.add, model=model.name)
            add(METRICS, measured(model, scored, settings))
            add(METRICS, first_scores(model, own, stays, settings))
            add(CURVES, curves(scored, settings))
            if model.name != network:
                paired = compare(scored.filter(pl.col("split") != "train"), scores[network], settings)
                add(COMPARISONS, paired, baseline=network, baseline_version=release.version)
            if model.name == release.serving:
                add(BENEFIT_ESTIMATES, _benefit(run, snapshot, model, own, stays))
                add(COHORT_FLOW, _cohort_flow(own, stays))


def _benefit(run: Run, snapshot: Snapshot, model: Model, scores: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    cohort, settings = benefit_cohort(model, scores, stays), run.settings.evaluation
    cases = cohort.filter(pl.col("ards").max().over("site", "patient_id", "admission_id") == 1)
    bins = snapshot.scan(BINS_HOURLY).select(SEVERITY_BINS).join(cases.lazy(), on=ENCOUNTER, how="semi")
    return estimate_benefit(with_severity(cohort, bins.collect(engine="streaming"), settings), settings)


def _cohort_flow(scores: pl.DataFrame, stays: pl.DataFrame) -> pl.DataFrame:
    counted = scores.select(*ENCOUNTER, "split").drop_nulls().unique()
    return apply_exclusions(stays.join(counted, on=ENCOUNTER, how="left"), EXCLUSIONS)[1]
