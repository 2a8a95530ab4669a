"""Tuning, fitting and calibrating every model, and choosing the winner. Nothing here is given a held-out row."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from ...schemas.settings import Settings
from ..evaluation.calibration import calibrate, choose_thresholds, fit_calibration
from ..evaluation.logistic import log_odds
from ..training.model import Model
from .algorithms import Parameters
from .cohort import Cohort
from .plans import BLEND, Part, Plan, study_plans
from .predictors import Fitted
from .storage import to_bytes

# Given a title, calls a function on each item, perhaps in other processes, and returns the results in order.
Spread = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]


def in_turn(_title: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [function(item) for item in items]


@dataclass(frozen=True)
class Trained:
    model: Model
    fitted: Fitted
    validation: pl.DataFrame
    """Each training row, with the `score` of a model and a calibration that were fitted without its fold."""
    auroc: float


@dataclass(frozen=True)
class Training:
    trained: list[Trained]
    winner: str
    parts: list[Part]
    """One for each fold, and last the one for all training rows."""
    tuning: pl.DataFrame


def train_models(training: Cohort, settings: Settings, spread: Spread) -> Training:
    study, seed = settings.study, settings.evaluation.seed
    plans = study_plans(training, study)
    learn = partial(Part.learn, training, study, seed)
    parts = spread("Imputing and selecting features in each fold", learn, [*range(study.folds), None])

    tries = [(plan, parameters) for plan in plans for parameters in plan.grid(study)]
    # Each run of tasks gets a like mix of quick and slow models.
    work = [(fold, *one) for fold in range(study.folds) for one in tries]
    by_fold = spread("Tuning the models", partial(_score_fold, training, parts[:-1], settings), work)
    raw = np.zeros((len(tries), training.cases.height))
    for place, scores in enumerate(by_fold):
        raw[place % len(tries), training.cases["fold"].to_numpy() == place // len(tries)] = scores
    aurocs = [_mean_auroc(training, scores) for scores in raw]
    best = [max((i for i, one in enumerate(tries) if one[0] is plan), key=aurocs.__getitem__) for plan in plans]

    refit = partial(_refit, training, parts[-1], settings)
    trained = spread("Fitting and calibrating", refit, [(*tries[i], raw[i]) for i in best])
    members = [one for one, plan in zip(trained, plans, strict=True) if plan.blended(study)]
    tuning = [(plan.name, json.dumps(given), aurocs[i], i in best) for i, (plan, given) in enumerate(tries)]
    if len(members) > 1:
        trained.append(_blend(training, members, settings))
        tuning.append((BLEND, json.dumps(trained[-1].model.settings["parameters"]), trained[-1].auroc, True))
    winner = max((one for one in trained if one.model.kind != "score"), key=lambda one: one.auroc).model.name
    return Training(
        trained, winner, parts, pl.DataFrame(tuning, ["model", "parameters", "auroc", "chosen"], orient="row")
    )


def _score_fold(training: Cohort, parts: list[Part], settings: Settings, work: tuple[int, Plan, Parameters]) -> Any:
    fold, plan, parameters = work
    return parts[fold].fit(training, plan, parameters, settings.study, settings.evaluation.seed)[1]


def _mean_auroc(training: Cohort, scores: np.ndarray) -> float:
    """Folds are not pooled, since their models' scores are not on one scale."""
    fold, label = training.cases["fold"].to_numpy(), training.label
    return float(np.mean([roc_auc_score(label[fold == k], scores[fold == k]) for k in np.unique(fold)]))


def _refit(training: Cohort, part: Part, settings: Settings, work: tuple[Plan, Parameters, np.ndarray]) -> Trained:
    plan, parameters, raw = work
    fitted, _ = part.fit(training, plan, parameters, settings.study, settings.evaluation.seed)
    described = {"parameters": parameters, "oversampled": plan.oversampled}
    return _calibrated(training, plan.name, plan.algorithm, described, fitted, raw, settings)


def _blend(training: Cohort, members: list[Trained], settings: Settings) -> Trained:
    """The mean of the members' calibrated log odds."""
    parts = []
    for one in members:
        (line,), (member,) = one.model.calibration.values(), one.fitted.members
        parts.append(replace(member, slope=line["slope"] / len(members), intercept=line["intercept"] / len(members)))
    raw = expit(np.mean([log_odds(one.validation["score"].to_numpy()) for one in members], axis=0))
    described = {"parameters": {"members": [one.model.name for one in members]}, "oversampled": False}
    return _calibrated(training, BLEND, BLEND, described, Fitted(members[0].fitted.preparation, parts), raw, settings)


def _calibrated(
    training: Cohort, name: str, kind: str, described: Parameters, fitted: Fitted, raw: np.ndarray, settings: Settings
) -> Trained:
    scored, rules = training.cases.with_columns(score=raw, split=pl.lit("validation")), settings.evaluation
    calibration = fit_calibration(scored, rules)
    thresholds = choose_thresholds(calibrate(scored, calibration), rules)
    # Training as a whole has enough events, so a fold's complement is not refused for having a few less.
    lenient, crossed = rules.model_copy(update={"min_events": 1}), np.zeros(len(raw))
    for fold in range(settings.study.folds):
        held = scored["fold"] == fold
        crossed[held.to_numpy()] = calibrate(scored.filter(held), fit_calibration(scored.filter(~held), lenient))[
            "score"
        ]
    features = fitted.preparation.features
    kinds = {one: "category" if training.inputs[one].dtype == pl.String else "number" for one in features}
    described |= {"features": fitted.features, "inputs": kinds, "seed": rules.seed}
    described |= {"study": settings.study.model_dump(mode="json")}
    model = Model(name, kind, "main", list(calibration), described, to_bytes(fitted), calibration, thresholds)
    return Trained(model, fitted, scored.with_columns(score=crossed), _mean_auroc(training, raw))
