"""Scores of the risk of lung injury. Conditions and operations are flags; measurements are the worst values."""

import polars as pl

from .score import Score, flag, highest, number


def _flags(**points: float) -> pl.Expr:
    return pl.sum_horizontal(_points(flag(item), earned) for item, earned in points.items())


def _points(holds: pl.Expr, points: float) -> pl.Expr:
    return highest((holds, points))


# Gajic et al., 2011.
LIPS = Score(
    "lips",
    {
        "conditions": _flags(shock=2, aspiration=2, pneumonia=1.5, sepsis=1),
        "surgery": highest(
            (flag("spine_surgery"), 1),
            (flag("acute_abdomen"), 2),
            (flag("cardiac_surgery"), 2.5),
            (flag("aortic_surgery"), 3.5),
        )
        + _flags(emergency_surgery=1.5),
        "trauma": _flags(brain_injury=2, smoke_inhalation=2, near_drowning=2, lung_contusion=1.5, fractures=1.5),
        "history": _flags(alcohol_abuse=1, chemotherapy=1)
        + _points(number("bmi") > 30, 1)
        + _points(number("albumin") < 3.5, 1)
        + _points(flag("diabetes") & flag("sepsis"), -1),
        "physiology": _points((number("fio2") > 0.35) | (number("o2_flow") > 4), 2)
        + _points(number("resp_rate") > 30, 1.5)
        + _points(number("spo2") < 95, 1)
        + _points(number("ph") < 7.35, 1.5),
    },
)

# The items are those of Kor et al., 2011. The points are a reconstruction, not checked against the paper.
SLIP = Score(
    "slip",
    {
        "surgery": highest(
            (flag("high_risk_cardiac"), 19), (flag("high_risk_vascular"), 32), (flag("high_risk_thoracic"), 16)
        ),
        "history": _flags(diabetes=6, copd=10, reflux=7, alcohol_abuse=11),
    },
)
