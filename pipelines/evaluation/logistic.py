"""Logistic regression by Newton's method. An evaluation fits thousands, too many for a library's cost per call."""

import numpy as np
from scipy.special import expit, logit

_EDGE = 1e-7  # About the closest that a float32 probability comes to 1.


def log_odds(probability: np.ndarray) -> np.ndarray:
    return logit(np.clip(probability, _EDGE, 1 - _EDGE))


def information(inputs: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    return (inputs * (fitted * (1 - fitted))) @ inputs.T


def fit_logistic(
    inputs: np.ndarray, label: np.ndarray, offset: np.ndarray | float = 0.0, ridge: float = 0.0
) -> np.ndarray | None:
    """The coefficients of `inputs`, which has one row per variable; None where no finite ones fit best."""
    coefficients = np.zeros(len(inputs))
    penalty = ridge * np.eye(len(inputs))

    def loss(coefficients: np.ndarray) -> float:
        odds = coefficients @ inputs + offset
        softplus = np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))
        return float((softplus - label * odds).sum() + ridge * coefficients @ coefficients / 2)

    best = loss(coefficients)
    for _ in range(50):
        fitted = expit(coefficients @ inputs + offset)
        try:
            step = np.linalg.solve(
                information(inputs, fitted) + penalty, inputs @ (label - fitted) - ridge * coefficients
            )
        except np.linalg.LinAlgError:
            return None
        if not np.isfinite(step).all():
            return None
        # Newton's method converges quadratically, so what is left after a step this small is about its square.
        if np.abs(step).max() < 1e-4:
            return coefficients + step
        while (tried := loss(coefficients + step)) > best:
            step /= 2
        coefficients, best = coefficients + step, tried
    return None
