"""Forests that resample patients, and the Deep Forest cascade of Zhou and Feng (2017) built from them.

scikit-learn's own forests resample rows. With repeated patients or oversampled cases, a row is then out of bag while
its twin is in, and the out-of-bag error measures memory.
"""

from dataclasses import dataclass, replace

import numpy as np
import sklearn
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor

from .predictors import Cascade, Trees
from .trees import joined, sklearn_nodes

# Beyond this many patients a tree gains little, and the time and the size of a forest stop growing.
_MOST_DRAWN = 3000
_LAYER = ("best", "best", "random", "random")
_FOLDS = 4
_PATIENCE = 2
_LEAST_GAIN = 1e-3


@dataclass(frozen=True)
class Sample:
    """Rows to learn from. `copies` is how often each counts."""

    x: np.ndarray
    label: np.ndarray
    patient: np.ndarray
    copies: np.ndarray

    def only(self, columns: np.ndarray) -> "Sample":
        return replace(self, x=np.asfortranarray(self.x[:, columns]))

    def oversampled(self, seed: int) -> "Sample":
        """With rows of the rarer outcome drawn again until both are as common."""
        rare = np.flatnonzero(self.label == (self.label.mean() < 0.5))
        drawn = np.random.default_rng(seed).choice(rare, len(self.label) - 2 * len(rare))
        return replace(self, copies=1.0 + np.bincount(drawn, minlength=len(self.label)))

    @property
    def prevalence(self) -> float:
        return float(np.average(self.label, weights=self.copies))


@dataclass(frozen=True)
class Forest:
    trees: Trees
    out_of_bag: np.ndarray
    """Each row's probability, by the trees that saw no row of its patient."""
    gini: np.ndarray
    """Each column's share of the decrease in impurity."""


def grow_forest(
    sample: Sample, count: int, leaf: int, seed: int, splitter: str = "best", folds: np.ndarray | None = None
) -> Forest:
    """With `folds`, one for each patient, the trees take turns to leave a whole fold out, and only it is out of bag."""
    draws, splits = np.random.default_rng(seed), np.random.RandomState(seed)
    patients, gini = sample.patient.max() + 1, np.zeros(sample.x.shape[1])
    nodes, unseen = [], []
    # On labels of 0 and 1 the variance is half the Gini impurity, so this grows a classifier's tree, but sooner.
    tree = DecisionTreeRegressor(splitter=splitter, max_features="sqrt", min_samples_leaf=leaf, random_state=splits)
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        for turn in range(count):
            spared = np.zeros(patients, bool) if folds is None else folds == turn % _FOLDS
            drawn = draws.choice(np.flatnonzero(~spared), min(patients, _MOST_DRAWN))
            drawn = np.bincount(drawn, minlength=patients)
            grown = tree.fit(sample.x, sample.label, drawn[sample.patient] * sample.copies, check_input=False).tree_
            nodes.append(sklearn_nodes(grown, grown.value[:, 0, 0] / (count + 1)))
            gini += grown.compute_feature_importances(normalize=False)
            unseen.append((drawn == 0 if folds is None else spared)[sample.patient])
    # The prevalence votes as one more tree, so that no probability is 0 or 1.
    trees, counted = joined(nodes, sample.prevalence / (count + 1), gives_odds=False), np.array(unseen)
    out_of_bag = trees.total(sample.x, counted) * (count + 1) / (counted.sum(axis=0) + 1)
    return Forest(trees, out_of_bag, gini.clip(0) / (gini.sum() or 1))


def grow_cascade(sample: Sample, count: int, leaf: int, most_layers: int, seed: int) -> Cascade:
    """Add layers of two random and two extremely random forests while the cross-validated log loss falls."""
    # Among like rows, a plain out-of-bag vote is lower for a case, whose own label is what it leaves out. The next
    # layer would learn that, and rank new patients backwards. Votes from shared folds carry no such trace.
    folds = np.random.default_rng(seed).permutation(sample.patient.max() + 1) % _FOLDS
    layers, seen, kept, best = [], sample, 0, np.inf
    while len(layers) < min(kept + _PATIENCE, most_layers):
        first = (seed * most_layers + len(layers)) * len(_LAYER)
        forests = [grow_forest(seen, count, leaf, first + place, kind, folds) for place, kind in enumerate(_LAYER)]
        layers.append([forest.trees for forest in forests])
        votes = np.column_stack([forest.out_of_bag for forest in forests])
        loss = log_loss(sample.label, votes.mean(axis=1), sample_weight=sample.copies)
        if loss < best - _LEAST_GAIN:
            kept, best = len(layers), loss
        seen = replace(sample, x=np.asfortranarray(np.hstack([sample.x, votes]), np.float32))
    return Cascade(layers[:kept])
