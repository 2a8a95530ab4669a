"""Whether inputs have moved from those that a site's model was set up on. Each matrix has one row per patient."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.special import chdtrc

from ...schemas.settings.control import Plan
from ...schemas.tables.evaluation import NOT_ENOUGH_DATA
from .decisions import Finding

_FIFTHS = (0.2, 0.4, 0.6, 0.8)
_LEAST_PATIENTS, _NAMED = 50, 5


class Histogram(TypedDict):
    """Patients up to each edge, above the last, and with no value."""

    edges: list[float]
    counts: list[int]


def profile(matrix: np.ndarray, columns: Sequence[str]) -> dict[str, Histogram]:
    found = {}
    for name, values in zip(columns, matrix.T, strict=True):
        present = values[~np.isnan(values)]
        edges = np.unique(np.quantile(present, _FIFTHS)).tolist() if len(present) else []
        # A flag that is mostly 1 has its only edge there, and needs one below to tell 0 from 1.
        edges = [float(np.nextafter(np.float32(edges[0]), np.float32(-np.inf))), *edges] if len(edges) == 1 else edges
        found[name] = Histogram(edges=edges, counts=_count(values, edges).tolist())
    return found


def drift(reference: dict[str, Histogram], matrix: np.ndarray, columns: Sequence[str], plan: Plan) -> Finding:
    """An input has drifted if the change is both large and beyond chance, with Bonferroni's correction."""
    figures = {"n": len(matrix), "patients": len(matrix)}
    if len(matrix) < _LEAST_PATIENTS:
        return Finding(NOT_ENOUGH_DATA, figures, f"It takes {_LEAST_PATIENTS} patients.")
    changes = {
        name: change(np.array(before["counts"]), _count(matrix[:, columns.index(name)], before["edges"]))
        for name, before in reference.items()
    }
    figures |= {"drift": max(size for size, _ in changes.values())}
    level = plan.drift_level / len(changes)
    moved = {name: size for name, (size, p) in changes.items() if size >= plan.drift_size and p < level}
    if not moved:
        return Finding("stable", figures)
    named = ", ".join(f"{name} {moved[name]:.2f}" for name in sorted(moved, key=lambda name: -moved[name])[:_NAMED])
    return Finding("drifted", figures, named + f" and {len(moved) - _NAMED} more" * (len(moved) > _NAMED))


def change(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The population stability index of two rows of counts, and the p-value of Pearson's test."""
    table = np.array([before, after], float)[:, before + after > 0]
    # Half a patient in each bin keeps the index finite where one is empty.
    old, new = (table + 0.5) / (table + 0.5).sum(1, keepdims=True)
    expected = np.outer(table.sum(1), table.sum(0)) / table.sum()
    p = chdtrc(max(table.shape[1] - 1, 1), ((table - expected) ** 2 / expected).sum())
    return float(((new - old) * np.log(new / old)).sum()), float(p)


def _count(values: np.ndarray, edges: list[float]) -> np.ndarray:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)
