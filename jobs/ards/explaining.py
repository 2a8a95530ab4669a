"""The tables that describe the multitask network: `attributions`, `phenotypes` and `phenotype_profiles`."""

from functools import partial

import numpy as np
import polars as pl

from ...pipelines.ards.cohort import ENCOUNTER
from ...pipelines.ards.explanations import at_random, attention_rows, by_outcome, shapley
from ...pipelines.ards.inputs import STATIC, feature_names
from ...pipelines.ards.models import GRU, build_network, input_settings
from ...pipelines.evaluation.subgroups import PATIENT
from ...pipelines.training.examples import Examples
from ...pipelines.training.model import Model
from ...schemas.contract import Table
from ...schemas.settings.ards import TARGETS, ExplanationSettings
from ...schemas.tables.models import ATTRIBUTIONS, PHENOTYPE_PROFILES, PHENOTYPES
from ..lake.change import Change
from ..lake.run import Run
from ..models.registry import Release
from ..models.tensors import Tensors
from ..spark import run_tasks
from .cohort import Cohort

_EXPLAINED = "ards_5"

Results = list[tuple[Table, pl.DataFrame]]


def add_explanations(
    run: Run, change: Change, release: Release, tensors: Tensors, cohort: Cohort, predictions: pl.DataFrame
) -> None:
    """Each needs enough data: SHAP values a threshold, and phenotypes `min_events` patients for every cluster."""
    model = next(model for model in release.models if model.name == GRU)
    settings, seed = run.settings.ards.explanations, run.settings.ards.seed
    test, cases = cohort.part("test"), cohort.stays.filter(pl.col(_EXPLAINED) == 1)
    work = []
    if _EXPLAINED in model.thresholds:
        scores = predictions.filter(model=GRU, target=_EXPLAINED, split="test").select(*ENCOUNTER, "score")
        scored = test.join(scores, on=ENCOUNTER, how="inner", maintain_order="left").with_columns(label=_EXPLAINED)
        work.append((_shap, by_outcome(scored, model.thresholds[_EXPLAINED], settings.shap_stays, seed).sort("row")))
    if cases.n_unique(PATIENT) >= settings.clusters * run.settings.evaluation.min_events:
        work.append((_phenotypes, cases))
    if model.settings["network"]["attention"]:
        work.append((_attention, at_random(test, settings.attention_stays, seed)))
    calls = [partial(explain, model, tensors, stays, settings) for explain, stays in work if stays.height]
    for results in run_tasks(run, "Explaining", lambda call: call(), calls):
        for table, rows in results:
            change.append(table, release.stamp(rows, run.run_id, model=GRU))


def _attention(model: Model, tensors: Tensors, stays: pl.DataFrame, _: ExplanationSettings) -> Results:
    from ...pipelines.training.networks import restore

    examples, names = tensors.read(stays["row"].to_numpy()).examples, feature_names(input_settings(model))
    weights = restore(build_network, model).read(examples).attention.numpy()
    rows = [
        stay | row
        for stay, steps, own in zip(stays.select(*ENCOUNTER, "time").to_dicts(), examples, weights, strict=True)
        for row in attention_rows(steps, own[: len(steps)], names)
    ]
    return [(ATTRIBUTIONS, pl.DataFrame(rows, infer_schema_length=None))]


def _shap(model: Model, tensors: Tensors, stays: pl.DataFrame, settings: ExplanationSettings) -> Results:
    from ...pipelines.training.networks import in_batches, restore

    network, column, line = restore(build_network, model).float(), model.targets.index(_EXPLAINED), model.calibration

    def log_odds(examples: Examples) -> np.ndarray:
        return in_batches(network, examples)[:, column] * line[_EXPLAINED]["slope"] + line[_EXPLAINED]["intercept"]

    names, rows = feature_names(input_settings(model)), []
    described = stays.select(*ENCOUNTER, "time", "outcome", target=pl.lit(_EXPLAINED)).to_dicts()
    for stay, steps in zip(described, tensors.read(stays["row"].to_numpy()).examples, strict=True):
        base, values = shapley(log_odds, steps, settings.shap_orders, model.settings["seed"])
        rows += [stay | {"method": "shap", "feature": n, "value": v} for n, v in zip(names, values, strict=True)]
        rows.append(stay | {"method": "shap_base", "value": base})
    return [(ATTRIBUTIONS, pl.DataFrame(rows))]


def _phenotypes(model: Model, tensors: Tensors, stays: pl.DataFrame, settings: ExplanationSettings) -> Results:
    from ...pipelines.ards.phenotypes import find_phenotypes, profiles
    from ...pipelines.training.networks import in_batches, restore

    network = restore(build_network, model)
    embeddings = in_batches(lambda batch: network.read(batch).embedding, tensors.read(stays["row"].to_numpy()).examples)
    patients = stays.select(pl.struct(PATIENT).rank("dense")).to_series().to_numpy()
    found = find_phenotypes(embeddings, patients, settings, model.settings["seed"])
    if found is None:
        return []
    members, inputs = stays.hstack(found[0]), ["age", *feature_names(input_settings(model))[len(STATIC) :]]
    parts = (members, "target", TARGETS), (members, "input", inputs), (found[1], "stability", ["jaccard"])
    return [(PHENOTYPES, members), (PHENOTYPE_PROFILES, pl.concat(profiles(*part) for part in parts))]
