"""The trees of scikit-learn, XGBoost and LightGBM, copied into one form."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from .predictors import Trees


class Nodes(NamedTuple):
    left: Any
    right: Any
    column: Any
    threshold: Any
    value: Any
    weight: Any


def joined(trees: Sequence[Nodes], offset: float, gives_odds: bool) -> Trees:
    starts = np.cumsum([0, *(len(tree.left) for tree in trees[:-1])])
    left, right, column, threshold, value, weight = (np.concatenate(part) for part in zip(*trees, strict=True))
    whole = [part.astype(np.int32) for part in (left, right, column)]
    real = [part.astype(np.float64) for part in (threshold, value, weight)]
    return Trees(starts, whole[0], whole[1], whole[2], real[0], real[1], real[2], float(offset), gives_odds)


def sklearn_nodes(tree: Any, value: np.ndarray) -> Nodes:
    return Nodes(
        tree.children_left, tree.children_right, tree.feature, tree.threshold, value, tree.weighted_n_node_samples
    )


def from_gbdt(model: Any) -> Trees:
    trees = [
        sklearn_nodes(one.tree_, model.learning_rate * one.tree_.value[:, 0, 0]) for one in model.estimators_[:, 0]
    ]
    return joined(trees, logit(model.init_.class_prior_[1]), gives_odds=True)


def from_adaboost(model: Any) -> Trees:
    shares = model.estimator_weights_ / model.estimator_weights_.sum()
    trees = [
        sklearn_nodes(one.tree_, share * np.where(one.tree_.value[:, 0].argmax(axis=1), 2, -2))
        for one, share in zip(model.estimators_, shares, strict=False)
    ]
    return joined(trees, 0, gives_odds=True)


def from_xgboost(booster: Any) -> Trees:
    learner = json.loads(booster.save_raw("json"))["learner"]
    trees = []
    for tree in learner["gradient_booster"]["model"]["trees"]:
        # A leaf keeps its value where a split keeps its threshold. XGBoost goes left below that, not at it.
        held = np.array(tree["split_conditions"], np.float32)
        sides = tree["left_children"], tree["right_children"]
        trees.append(Nodes(*sides, tree["split_indices"], np.nextafter(held, -np.inf), held, tree["sum_hessian"]))
    (prior,) = json.loads(learner["learner_model_param"]["base_score"])
    return joined(trees, logit(prior), gives_odds=True)


def from_lightgbm(booster: Any) -> Trees:
    def flatten(node: dict[str, Any], rows: list[Any]) -> int:
        place = len(rows)
        rows.append((-1, -1, 0, 0, node.get("leaf_value"), node.get("leaf_count", 1)))
        if "threshold" in node:
            left, right = flatten(node["left_child"], rows), flatten(node["right_child"], rows)
            rows[place] = (left, right, node["split_feature"], node["threshold"], 0, node["internal_count"])
        return place

    trees = []
    for tree in booster.dump_model()["tree_info"]:
        flatten(tree["tree_structure"], rows := [])
        trees.append(Nodes(*zip(*rows, strict=True)))
    return joined(trees, 0, gives_odds=True)
