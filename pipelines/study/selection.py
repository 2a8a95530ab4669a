"""Sliding-window sequential forward selection (SWSFS): rank by Gini, then keep the best count of the top features."""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...schemas.settings.study import SelectionSettings
from .forests import Sample, grow_forest
from .preparation import Preparation


@dataclass(frozen=True)
class Selection:
    gini: dict[str, float]
    """Every feature's importance, from the highest down."""
    curve: pl.DataFrame
    """Rows of `study_selection`."""

    @property
    def features(self) -> list[str]:
        return list(self.gini)[: self.curve.filter("chosen")["features"].item()]


def select_features(sample: Sample, preparation: Preparation, settings: SelectionSettings, seed: int) -> Selection:
    # In smaller leaves, each added feature brings more noise than signal, and too few are kept.
    leaf = settings.leaf or min(max(len(sample.label) // 60, 3), 30)
    seeds = range(seed * settings.forests, (seed + 1) * settings.forests)
    by_column = np.mean([_importance(sample, settings, leaf, one) for one in seeds], axis=0)
    gini = {name: float(by_column[preparation.columns([name])].sum()) for name in preparation.features}
    ranked = sorted(gini, key=lambda name: -gini[name])
    rows = []
    for count in _counts(len(ranked), settings.every_count_to):
        # One seed gives every count the same bootstrap samples, so that counts differ less by chance.
        top = sample.only(preparation.columns(set(ranked[:count])))
        wrong = np.abs(grow_forest(top, settings.counting_trees, leaf, seed).out_of_bag - sample.label)
        rows.append({"features": count, "oob_error": np.mean(wrong > 0.5), "oob_brier": np.mean(wrong**2)})
    chosen = pl.int_range(pl.len()) == pl.col(f"oob_{settings.criterion}").arg_min()
    return Selection({name: gini[name] for name in ranked}, pl.DataFrame(rows).with_columns(chosen=chosen))


def _importance(sample: Sample, settings: SelectionSettings, leaf: int, seed: int) -> np.ndarray:
    """A column with many values offers many splits, and earns importance by chance. Its shuffled copy earns as much."""
    x, width = sample.x, sample.x.shape[1]
    if settings.corrected:
        x = np.hstack([x, np.random.default_rng(seed).permutation(x)])
    gini = grow_forest(replace(sample, x=np.asfortranarray(x)), settings.ranking_trees, leaf, seed).gini
    return gini[:width] - gini[width:] if settings.corrected else gini


def _counts(features: int, every_to: int) -> list[int]:
    counts = [1]
    while (last := counts[-1]) < features:
        counts.append(min(features, last + 1 if last < every_to else math.ceil(last * 4 / 3)))
    return counts
