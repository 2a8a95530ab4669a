"""The oxygenation criterion of ARDS, by the Berlin definition of 2012 and the global one of 2024."""

import polars as pl

from ..scores.score import exact, highest
from ..tasks.events import says
from ..ventilation.episodes import INVASIVE

CONCEPTS = ("pao2", "spo2", "fio2", "peep", "o2_flow", "oxygen_device")

_SUPPORT = pl.Enum(["other", "high_flow", "noninvasive", "invasive"])
# The first that holds decides.
_DEVICES = {
    "invasive": INVASIVE,
    "other": says(r"\b(not|no|off)\b"),
    "noninvasive": says(r"non.?invasive|\b(niv|nippv|nppv)\b|bi.?pap|cpap"),
    "high_flow": says(r"high.?flow|\bhfn[co]\b|optiflow|vapotherm|airvo"),
}
# For how long a charted setting is taken to hold.
_HOLDS = {"fio2": "4h", "peep": "6h", "o2_flow": "6h", "support": "6h"}
_CUTS = {"pao2": (300, 200, 100), "spo2": (315, 235, 148)}
_HIGHEST_USABLE_SPO2 = 97


def support() -> pl.Expr:
    """The kind of breathing support that a row of `oxygen_device` names."""
    kinds = (pl.when(holds).then(pl.lit(kind)) for kind, holds in _DEVICES.items())
    return pl.coalesce(*kinds, pl.lit("other")).cast(_SUPPORT)


def readings(events: pl.DataFrame, definition: str) -> pl.DataFrame:
    """Each usable PaO2 or SpO2: encounter_id, time, concept, its `ratio` to FiO2, `ventilated` and `grade` (0-3)."""
    concept, value = pl.col("concept"), pl.col("value")
    usable = (concept == "pao2") | ((concept == "spo2") & (value <= _HIGHEST_USABLE_SPO2) & (definition == "global"))
    rows = events.filter(usable, value > 0).select("encounter_id", "time", "concept", "value").sort("time")
    for name, holds in _HOLDS.items():
        charted = events.filter(concept == ("oxygen_device" if name == "support" else name))
        # Of settings that share a time, the order of arrival must not decide.
        setting = (support() if name == "support" else value).max().alias(name)
        charted = charted.group_by("encounter_id", "time").agg(setting).sort("time")
        rows = rows.join_asof(charted, on="time", by="encounter_id", tolerance=holds, check_sortedness=False)
    rows = rows.drop_nulls("fio2").with_columns(_support_now(), ratio=exact(value / pl.col("fio2")))
    ventilated = pl.col("support").is_in(["invasive", "noninvasive"])
    return rows.select("encounter_id", "time", "concept", "ratio", ventilated=ventilated, grade=_grade(definition))


def _support_now() -> pl.Expr:
    """A PEEP with no device charted means a ventilator."""
    return pl.coalesce("support", pl.when(pl.col("peep") > 0).then(pl.lit("invasive")), pl.lit("other")).cast(_SUPPORT)


def _grade(definition: str) -> pl.Expr:
    kind, peep = pl.col("support"), pl.col("peep")
    severity = highest(
        *(
            ((pl.col("concept") == name) & (pl.col("ratio") <= cut), grade)
            for name, cuts in _CUTS.items()
            for grade, cut in enumerate(cuts, start=1)
        )
    )
    # Ventilators are hardly ever set below 5, so one whose PEEP is not charted is taken to give that much.
    intubated = (kind == "invasive") & (peep >= 5).fill_null(True)
    high_flow = (kind == "high_flow") & (pl.col("o2_flow") >= 30) & (definition == "global")
    masked = ((kind == "noninvasive") & (peep >= 5)) | high_flow
    return pl.when(intubated).then(severity).when(masked).then(severity.clip(upper_bound=1)).otherwise(0)
