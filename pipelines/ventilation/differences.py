"""Temporal-difference targets. A state's value is the discounted mean of the rewards ahead, so it lies in 0 to 1."""

import numpy as np
from numba import njit

from ..tasks.teaching import CENSORED, EVENT, GOES_ON


@njit(cache=True)
def lambda_returns(
    reward: np.ndarray, sequel: np.ndarray, value: np.ndarray, discount: float, trace: float
) -> np.ndarray:
    """TD(lambda) targets from a frozen copy's values, with NaN for a row whose sequel is unknown.

    The event's reward lasts for ever, and after a stay that ends without it there is none.
    """
    target = np.full(len(reward), np.nan)
    for row in range(len(reward) - 1, -1, -1):
        if sequel[row] == EVENT:
            target[row] = reward[row]
        elif sequel[row] != CENSORED:
            ahead = 0.0
            if sequel[row] == GOES_ON:
                further = value[row + 1] if np.isnan(target[row + 1]) else target[row + 1]
                ahead = (1 - trace) * value[row + 1] + trace * further
            target[row] = (1 - discount) * reward[row] + discount * ahead
    return target
