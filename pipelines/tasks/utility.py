"""The utility of the PhysioNet 2019 challenge (Reyna et al., 2020), as each hour's gain from an alarm."""

import numpy as np
import polars as pl

_EARLIEST, _BEST, _LATEST = -12, -6, 3
_FALSE_ALARM, _WORST_MISS = -0.05, -2


def alarm_gain() -> pl.Expr:
    """What an alarm earns more than silence, from `time` and `onset_time`.

    The challenge's score is the sum of this over the alarms, as a share of its sum over the hours where it is positive.
    """
    after = (pl.col("time") - pl.col("onset_time")) / pl.duration(hours=1)
    late = (after - _BEST) / (_LATEST - _BEST)
    return (
        pl.when(after > _LATEST)
        .then(0.0)
        .when(after > _BEST)
        .then(1 - late - _WORST_MISS * late)
        .otherwise(((after - _EARLIEST) / (_BEST - _EARLIEST)).clip(_FALSE_ALARM).fill_null(_FALSE_ALARM))
    )


def best_threshold(score: np.ndarray, gain: np.ndarray) -> float:
    levels, level = np.unique(score, return_inverse=True)
    return float(levels[::-1][np.bincount(level, gain)[::-1].cumsum().argmax()])
