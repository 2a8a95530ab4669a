"""The whole study, from a cohort to its models and the tables that describe them."""

from dataclasses import dataclass
from functools import partial

import polars as pl

from ...schemas.settings import Settings
from ...schemas.tables import study as tables
from ...schemas.tables.evaluation import COHORT_STATISTICS
from ...schemas.tables.models import ATTRIBUTIONS
from ..training.model import Model
from .cohort import ROW, Cohort
from .description import describe_cohort
from .explanations import explain, tree_rows
from .giveaways import screen
from .judging import Findings
from .plans import score_model
from .training import Spread, Training, in_turn, train_models

FOREST = "random_forest"


@dataclass(frozen=True)
class Study:
    models: list[Model]
    winner: str
    validation: pl.DataFrame
    """Every model's scores for the training rows, each from a fit without its fold."""
    findings: Findings
    """All but what follows from predictions, which `judge` gives."""


def run_study(cohort: Cohort, settings: Settings, spread: Spread = in_turn) -> Study:
    cohort, alone = screen(cohort, settings.study)
    training = cohort.where(pl.col("split") == "train")
    done = train_models(training, settings, spread)
    models = {one.model.name: one.model for one in done.trained}

    explained = _rows_to_explain(cohort, settings)
    names = [name for name in dict.fromkeys([done.winner, FOREST]) if name in models and explained.cases.height]
    explaining = partial(explain, training=training, explained=explained, seed=settings.evaluation.seed)
    shap = dict(zip(names, spread("Explaining", explaining, [models[name] for name in names]), strict=True))
    statistics, tests = describe_cohort(cohort)
    findings = [
        (COHORT_STATISTICS, statistics),
        (tables.STUDY_TESTS, tests),
        (tables.STUDY_FEATURES, _features(cohort, alone, done, shap)),
        (tables.STUDY_SELECTION, done.parts[-1].selection.curve),
        (tables.STUDY_TUNING, done.tuning),
        *((ATTRIBUTIONS, rows) for rows in shap.values()),
        *_inputs(explained, {feature for name in names for feature in models[name].settings["features"]}),
        *_scores(cohort),
    ]
    if "decision_tree" in models:
        findings.append((tables.STUDY_TREE, tree_rows(models["decision_tree"], training)))
    validation = pl.concat(one.validation.with_columns(model=pl.lit(one.model.name)) for one in done.trained)
    return Study(list(models.values()), done.winner, validation, findings)


def _rows_to_explain(cohort: Cohort, settings: Settings) -> Cohort:
    drawn = pl.int_range(pl.len()).shuffle(settings.evaluation.seed) < settings.study.explained
    return cohort.where(pl.col("split") == "test").where(drawn)


def _features(cohort: Cohort, alone: dict[str, float], done: Training, shap: dict[str, pl.DataFrame]) -> pl.DataFrame:
    *folds, whole = (part.selection for part in done.parts)
    ranks = {name: rank for rank, name in enumerate(whole.gini, start=1)}
    kept, *kept_in_folds = (set(selection.features) for selection in (whole, *folds))
    sizes = {
        model: dict(rows.group_by("feature").agg(pl.col("value").abs().mean()).iter_rows())
        for model, rows in shap.items()
    }
    rows = []
    for name in dict.fromkeys([*alone, *cohort.notes]):
        row = {"feature": name, "candidate": name in cohort.candidates, "note": cohort.notes.get(name)}
        if name in alone:
            row |= {"kind": "category" if cohort.inputs[name].dtype == pl.String else "number"}
            row |= {"auroc_alone": alone[name], "rank": ranks.get(name), "gini": whole.gini.get(name)}
            row |= {"selected": name in kept, "selected_share": sum(name in one for one in kept_in_folds) / len(folds)}
            row |= {"shap_forest": sizes.get(FOREST, {}).get(name), "shap_winner": sizes.get(done.winner, {}).get(name)}
        rows.append(row)
    return pl.DataFrame(rows, infer_schema_length=None)


def _inputs(explained: Cohort, features: set[str]) -> Findings:
    findings: Findings = []
    for column in (explained.inputs[name] for name in sorted(features)):
        value = column.alias("text" if column.dtype == pl.String else "value")
        findings.append((tables.STUDY_INPUTS, explained.cases.select(*ROW, value, feature=pl.lit(column.name))))
    return findings


def _scores(cohort: Cohort) -> Findings:
    findings: Findings = []
    for name in cohort.computed:
        points = {"points": cohort.inputs[name], "missing": cohort.inputs[f"{name}_missing"]}
        findings.append((tables.STUDY_SCORES, cohort.cases.select(*ROW, **points, score=pl.lit(score_model(name)))))
    return findings
