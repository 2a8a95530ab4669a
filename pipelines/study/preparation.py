"""From a table's columns to a full matrix: dummies, flags for missing values, and imputation by chained equations."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

_MOST_LEVELS = 30
# A rarer level teaches nothing, and its text could point to a patient.
FEWEST_PATIENTS = 5
_ROUNDS = 5
_LEAST_KNOWN = 0.5
_PREDICTORS = 25
_RIDGE = 20
_LARGEST = 1e30


@dataclass(frozen=True)
class Term:
    """A column of the matrix: a feature's value, whether it has one `level`, or whether it is `missing`."""

    feature: str
    level: str | None = None
    missing: bool = False

    @property
    def name(self) -> str:
        return self.feature if self.level is None and not self.missing else self.rule(0, above=True)

    def of(self, inputs: pl.DataFrame) -> np.ndarray:
        column = inputs[self.feature]
        column = column.is_null() if self.missing else column if self.level is None else column == self.level
        return column.cast(pl.Float64).to_numpy().clip(-_LARGEST, _LARGEST)

    def rule(self, threshold: float, above: bool) -> str:
        if self.missing:
            return f"{self.feature} is {'missing' if above else 'known'}"
        if self.level is not None:
            return f"{self.feature} is {'' if above else 'not '}{self.level}"
        return f"{self.feature} {'>' if above else '<='} {threshold:.4g}"


@dataclass(frozen=True)
class Imputer:
    """One ridge regression for each column, on those that it correlates with most. The outcome never enters.

    A missing value gets its expected value, not a random draw, so that a patient's score is always the same.
    """

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    predictors: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def fit(cls, x: np.ndarray) -> "Imputer":
        low, high = usual_range(x)
        mean, scale = np.nanmean(x.clip(low, high), axis=0), np.nanstd(x.clip(low, high), axis=0)
        shape = len(mean), min(_PREDICTORS, len(mean) - 1)
        imputer = cls(low, high, mean, scale, np.zeros(shape, int), np.zeros(shape), np.zeros(len(mean)))
        z, missing = imputer._standard(x), np.isnan(x)
        likeness = np.abs(z.T @ z)
        np.fill_diagonal(likeness, -1)
        imputer.predictors[:] = np.argsort(-likeness, axis=1, kind="stable")[:, : shape[1]]
        for column in np.tile(np.flatnonzero(missing.any(axis=0)), _ROUNDS):
            imputer._learn(z, column, ~missing[:, column])
            imputer._fill(z, column, missing[:, column])
        # A new patient may lack what no training row did.
        for column in np.flatnonzero(~missing.any(axis=0)).tolist():
            imputer._learn(z, column, ~missing[:, column])
        return imputer

    def complete(self, x: np.ndarray) -> np.ndarray:
        z, missing = self._standard(x), np.isnan(x)
        for column in np.tile(np.flatnonzero(missing.any(axis=0)), _ROUNDS):
            self._fill(z, column, missing[:, column])
        return np.where(missing, z * self.scale + self.mean, x)

    def _standard(self, x: np.ndarray) -> np.ndarray:
        return np.nan_to_num((x.clip(self.low, self.high) - self.mean) / self.scale)

    def _learn(self, z: np.ndarray, column: int, known: np.ndarray) -> None:
        # Filled from the others, a column that is mostly empty would be ranked on their merit, under its own name.
        if known.mean() < _LEAST_KNOWN:
            return
        others, own = z[np.ix_(known, self.predictors[column])], z[known, column]
        centre = others.mean(axis=0)
        others -= centre
        self.slopes[column] = np.linalg.solve(others.T @ others + _RIDGE * np.eye(len(centre)), others.T @ own)
        self.intercepts[column] = own.mean() - centre @ self.slopes[column]

    def _fill(self, z: np.ndarray, column: int, missing: np.ndarray) -> None:
        expected = z[np.ix_(missing, self.predictors[column])] @ self.slopes[column] + self.intercepts[column]
        ends = ((end[column] - self.mean[column]) / self.scale[column] for end in (self.low, self.high))
        z[missing, column] = expected.clip(*ends)


@dataclass(frozen=True)
class Preparation:
    terms: list[Term]
    imputer: Imputer

    @classmethod
    def fit(cls, inputs: pl.DataFrame, features: Sequence[str], patient: np.ndarray) -> "Preparation":
        terms = [term for name in features for term in terms_of(inputs[name], patient)]
        if not terms:
            # Nothing varies in these rows. The models still need a column, and will learn the prevalence.
            one = np.ones(1)
            constant = Imputer(0 * one, one, 0 * one, one, np.zeros((1, 0), int), np.zeros((1, 0)), 0 * one)
            return cls([Term(features[0], missing=True)], constant)
        return cls(terms, Imputer.fit(encode(terms, inputs)))

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(term.feature for term in self.terms))

    @property
    def levels(self) -> dict[str, list[str]]:
        levels: dict[str, list[str]] = {}
        for term in self.terms:
            if term.level is not None:
                levels.setdefault(term.feature, []).append(term.level)
        return levels

    def columns(self, features: Collection[str]) -> np.ndarray:
        return np.flatnonzero([term.feature in features for term in self.terms])

    def matrix(self, inputs: pl.DataFrame) -> np.ndarray:
        return np.ascontiguousarray(self.imputer.complete(encode(self.terms, inputs)), np.float32)


def encode(terms: Sequence[Term], inputs: pl.DataFrame) -> np.ndarray:
    return np.column_stack([term.of(inputs) for term in terms])


def terms_of(column: pl.Series, patient: np.ndarray) -> list[Term]:
    """The terms that vary in these rows."""
    terms = [Term(column.name)]
    if column.drop_nulls().n_unique() < 2:
        terms = []
    elif column.dtype == pl.String:
        terms = [Term(column.name, level) for level in common_levels(column, patient)]
    # That a test was not ordered often says as much as its result.
    telling = min(column.null_count(), column.count()) >= max(2 * FEWEST_PATIENTS, 0.04 * len(column))
    return terms + [Term(column.name, missing=True)] * telling


def common_levels(column: pl.Series, patient: np.ndarray) -> list[str]:
    rows = pl.DataFrame({"level": column, "patient": patient}).drop_nulls().unique()
    counts = rows["level"].value_counts().filter(pl.col("count") >= FEWEST_PATIENTS)
    return counts.sort("count", "level", descending=True)["level"].head(_MOST_LEVELS).to_list()


def usual_range(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Limits that keep a typing error from steering a regression. A rare flag keeps both of its values."""
    least, low, high, most = np.nanquantile(x, [0, 0.01, 0.99, 1], axis=0, method="nearest")
    return np.where(low < high, low, least), np.where(low < high, high, most)


def standardised(x: np.ndarray) -> tuple[np.ndarray, ...]:
    """The matrix for a penalised regression, then each column's limits, centre and scale."""
    low, high = usual_range(x.astype(float))
    x = x.clip(low, high)
    # Dividing a rare flag by its tiny deviation would free it from the penalty.
    centre, scale = x.mean(axis=0), np.where((low == 0) & (high == 1), 0.4, x.std(axis=0))
    scale[scale == 0] = 1
    return (x - centre) / scale, low, high, centre, scale
