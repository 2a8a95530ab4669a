"""Looking at each input alone before training: how often it is missing, and whether it gives the label away."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...schemas.concepts import MEASUREMENTS
from ...schemas.settings.tasks import TaskFile
from ...schemas.tasks.inputs import GROUPS
from ..training.merit import aurocs

# A sign gives the label away if it marks a large share of one class, and next to none of the other, where it would
# have been expected in enough patients to rule out chance.
_LARGE_SHARE, _NEXT_TO_NONE, _ENOUGH = 0.3, 0.02, 25
_PERFECT_AUROC = 0.99


def screened_columns(task: TaskFile) -> list[str]:
    """Measurements are all screened, since scores and ratios read some that the task does not name."""
    used = set(task.columns())
    return [*MEASUREMENTS, *(name for group in GROUPS.values() for name in group if name in used)]


def screen(sample: np.ndarray, label: np.ndarray, columns: Sequence[str]) -> list[dict[str, Any]]:
    """Each input's `auroc` where it is present, and its `leak` if it has one.

    The sample has at most one row for each patient and class, so that its counts are of independent cases.
    """
    found = []
    for name, values in zip(columns, sample.T, strict=True):
        present = ~np.isnan(values)
        signs = {"present": present, "missing": ~present}
        if np.isin(values[present], (0, 1)).all():
            signs |= {"set": values == 1, "not set": values == 0}
        auroc = aurocs(values[present, None], label[present, None], _ENOUGH)[0]
        leaks = [leak for words, sign in signs.items() if (leak := _marks_one_class(sign, label == 1, words))]
        if max(auroc, 1 - auroc) >= _PERFECT_AUROC:
            leaks.append(f"its value alone has an AUROC of {max(auroc, 1 - auroc):.3f}")
        found.append({"input": name, "auroc": None if np.isnan(auroc) else auroc, "leak": next(iter(leaks), None)})
    return found


def _marks_one_class(sign: np.ndarray, case: np.ndarray, words: str) -> str | None:
    if case.all() or not case.any():
        return None
    for marked, other in ((sign[case], sign[~case]), (sign[~case], sign[case])):
        expected = marked.mean() * len(other)
        common = marked.mean() >= _LARGE_SHARE and min(expected, marked.sum()) >= _ENOUGH
        if common and other.sum() <= _NEXT_TO_NONE * expected:
            return f"it is {words} for {sign[case].mean():.1%} of cases and {sign[~case].mean():.1%} of the others"
    return None
