"""Who is scored, who is studied, and on which side of the split.

`stays` has one row per encounter: its columns in `encounters`, the `time` of its labels, and for each target its label
and `<target>_onset`. `side` is where the split puts a stay. `split` is the same, but null where the study excludes it.
"""

from collections.abc import Mapping, Sequence

import polars as pl

from ...schemas.contract import TIME
from ...schemas.settings.ards import TARGETS, ArdsSettings, LabelSettings
from ..bins.deaths import STILL_IN_HOSPITAL
from ..evaluation.sides import HELD_OUT, with_sides
from ..evaluation.subgroups import ENCOUNTER
from .labels import fallback_time

# Without these concepts, a site's stays would all look free of these targets.
NEEDS = {
    "diagnosis": [target for target in TARGETS if target.startswith(("ards", "sepsis", "covid"))],
    "spo2": [*TARGETS[:4], *(target for target in TARGETS if target.startswith("hypoxemia"))],
}

# An open stay's positive labels are decided and its negative ones are not, so counting it would inflate every rate.
_OPEN, _UNSCORED = STILL_IN_HOSPITAL, pl.col("time").is_null()
ELIGIBLE = ~_OPEN & ~_UNSCORED
EXCLUSIONS = {
    "still in hospital": _OPEN,
    "left before any prediction time": _UNSCORED,
    "patient is also on another side of the split": pl.col("side").is_null(),
    "held out, and lacks a required input": pl.col("split").is_null(),
}


def stays_of(encounters: pl.DataFrame, labels: pl.DataFrame, senders: Mapping[str, list[str]]) -> pl.DataFrame:
    """`senders` lists the sites that send each concept of `NEEDS`. Beside them, the others' labels are undecided."""
    times = labels.filter(target=TARGETS[0]).select(*ENCOUNTER, pl.col("time").cast(TIME))
    stays = encounters.join(times, on=ENCOUNTER, how="left")
    for target in TARGETS:
        own = labels.filter(target=target).select(*ENCOUNTER, "value", "onset_time")
        stays = stays.join(own.rename({"value": target, "onset_time": f"{target}_onset"}), on=ENCOUNTER, how="left")
    for concept, sites in senders.items():
        if sites:
            blind = ~pl.col("site").is_in(sites)
            stays = stays.with_columns(
                pl.when(~blind | (pl.col(target) == 1)).then(target).alias(target) for target in NEEDS[concept]
            )
    return stays.sort(ENCOUNTER)


def studied(stays: pl.DataFrame, splits: pl.DataFrame) -> pl.DataFrame:
    """The stays with their `side`, which only those have that were scored and have ended."""
    # The labels have dated each death that the feed has not.
    stays = stays.with_columns(pl.col("discharge_time").fill_null(pl.col("death_12_onset")))
    return with_sides(stays, splits).with_columns(side=pl.when(ELIGIBLE).then("side"))


def moments_of(stays: pl.DataFrame, settings: LabelSettings) -> pl.DataFrame:
    """When stays are scored. One that reaches algotime late keeps the score that it got at the fallback time.

    `ended` marks the last score of a stay that is over.
    """
    scored, fallback = stays.filter(~_UNSCORED).with_columns(ended=ELIGIBLE), fallback_time(settings)
    early = scored.filter(fallback < pl.col("time")).with_columns(time=fallback, ended=False)
    return pl.concat([scored, early]).sort("encounter_id", "time")


def required_if_held_out(stays: pl.DataFrame, settings: ArdsSettings) -> list[str]:
    """The paper tests only on stays with every required input. Where few have them, that would leave no test."""
    required = ["age", "sex", *settings.labels.required]
    return required if stays.select(_has(required).mean()).item() >= settings.min_complete_share else []


def study_split(required: Sequence[str]) -> pl.Expr:
    """The rows have a `side` and their latest values."""
    return pl.when(_has(required) | ~pl.col("side").is_in(HELD_OUT)).then("side").alias("split")


def _has(names: Sequence[str]) -> pl.Expr:
    return pl.all_horizontal(pl.lit(True), *(pl.col(name).is_not_null() for name in names))


def split_for(purpose: str) -> pl.Expr:
    """A refitted model has learnt from the validation stays too."""
    return pl.col("split").replace({"validation": "train"} if purpose == "refit" else {})


def long_labels(stays: pl.DataFrame) -> pl.DataFrame:
    """One row per stay and target. `known` says whether a case's onset came before the prediction time."""
    return pl.concat(
        stays.select(*ENCOUNTER, target=pl.lit(name), label=name, known=pl.col(f"{name}_onset") < pl.col("time"))
        for name in TARGETS
    )
