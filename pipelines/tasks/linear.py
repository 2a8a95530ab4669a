"""Penalised logistic regression: on the inputs' ranks as a model, and on models' log odds as their ensemble."""

import numpy as np
from safetensors.numpy import load, save
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from ...schemas.settings.task_models import Logistic

_LEVELS = np.linspace(0, 1, 33)
_MOST_ROWS = 30_000  # A stay's hours are much alike, and a line gains nothing from more of them.
_ROWS_AT_ONCE = 8192
# Scaling a term up lightens its penalty.
_BEND, _ABSENCE = 1.5, 0.5
_MEAN_DISTANCE = 0.77


def ridge(terms: np.ndarray, label: np.ndarray, l2: float, prior: np.ndarray, rising: bool = False) -> np.ndarray:
    """A weight for each term, drawn towards `prior`, then the intercept. With `rising`, no weight is negative."""

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = (terms @ weights[:-1].astype(terms.dtype)).astype(float) + weights[-1]
        error, shift = expit(odds) - label, weights - prior
        penalty = np.append(l2 * shift[:-1], 1e-3 * shift[-1])
        gradient = np.append(error.astype(terms.dtype) @ terms, error.sum()) + penalty
        return (np.logaddexp(0, odds) - label * odds).sum() + penalty @ shift / 2, gradient

    bounds = [(0 if rising else None, None)] * terms.shape[1] + [(None, None)]
    return minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 200, "ftol": 1e-7}).x


def fit_logistic(settings: Logistic, matrix: np.ndarray, label: np.ndarray, start: bytes, seed: int) -> bytes:
    """With weights to `start` from, the penalty draws towards those."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(label))[:_MOST_ROWS])
    matrix, label = matrix[rows], label[rows]
    if start:
        stored = load(start)
    else:
        varied = np.flatnonzero(np.fmax.reduce(matrix) > np.fmin.reduce(matrix))
        knots = np.array([np.nanquantile(matrix[:, column], _LEVELS) for column in varied])
        stored = {"columns": varied, "knots": knots.reshape(-1, len(_LEVELS)), "weights": np.zeros(3 * len(varied) + 1)}
    return save(stored | {"weights": ridge(_terms(stored, matrix), label, settings.l2, stored["weights"])})


def logistic_odds(weights: bytes, matrix: np.ndarray) -> np.ndarray:
    stored = load(weights)
    parts = np.split(matrix, range(_ROWS_AT_ONCE, len(matrix), _ROWS_AT_ONCE))
    return np.concatenate([_terms(stored, part) @ stored["weights"][:-1] for part in parts]) + stored["weights"][-1]


def _terms(stored: dict[str, np.ndarray], matrix: np.ndarray) -> np.ndarray:
    ranks = np.empty((len(stored["columns"]), len(matrix)), np.float32)
    for rank, column, knots in zip(ranks, stored["columns"], stored["knots"], strict=True):
        values = matrix[:, column]
        # Going up and coming down, so that a value which spans several knots gets the middle one.
        share = (np.interp(values, knots, _LEVELS) + np.interp(-values, -knots[::-1], _LEVELS[::-1])) / 2
        rank[:] = ndtri(0.01 + 0.98 * share)
    terms = [ranks, _BEND * (np.abs(ranks) - _MEAN_DISTANCE), np.isnan(ranks) * np.float32(_ABSENCE)]
    return np.nan_to_num(np.concatenate(terms), copy=False).T
