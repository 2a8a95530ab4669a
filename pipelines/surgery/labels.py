"""When the surgery task predicts, and its targets."""

from datetime import datetime, timedelta

import polars as pl

from ...schemas.codes import has_code
from ...schemas.contract import TIME
from ...schemas.settings.study import SurgeryLabelSettings
from ...schemas.tables.clinical import LABELS
from ..harmonise.versions import STANDS
from ..tasks.events import says
from .oxygenation import CONCEPTS, readings

TASK = "surgery"

_GRADES = {"oxygenation_criterion_met": 1, "moderate_or_severe": 2, "severe": 3}
_COLUMNS = ["task", "encounter_id", "time", "target", "value", "onset_time"]
_NOT_SURGERY = "transcath|percutaneous|history of"
_LONGEST_OPERATION = timedelta(hours=24)


def names_operation(settings: SurgeryLabelSettings) -> pl.Expr:
    return (pl.col("concept") == "procedure") & says(settings.operations) & ~says(_NOT_SURGERY)


def operations(encounters: pl.DataFrame, events: pl.DataFrame, settings: SurgeryLabelSettings) -> pl.DataFrame:
    """The `start` and `end` of each encounter's first cardiac operation. Without an end, arrival in the ICU is one."""
    found = events.filter(pl.col("concept") == "procedure").filter(STANDS, names_operation(settings))
    first = found.filter(pl.col("time") == pl.col("time").min().over("encounter_id"))
    first = first.group_by("encounter_id").agg(start=pl.col("time").min(), end=pl.col("end_time").max())
    ends = (pl.when(pl.col(name) > pl.col("start")).then(name) for name in ("end", "icu_admit_time"))
    timely = (pl.when(end <= pl.col("start") + _LONGEST_OPERATION).then(end) for end in ends)
    joined = first.join(encounters.select("encounter_id", "icu_admit_time"), on="encounter_id", how="inner")
    return joined.select("encounter_id", "start", end=pl.coalesce(timely)).drop_nulls("end")


def label_surgery(
    encounters: pl.DataFrame, events: pl.DataFrame, complete_through: datetime | None, settings: SurgeryLabelSettings
) -> pl.DataFrame:
    """The targets of each encounter at the end of its first cardiac operation."""
    seen = pl.col("discharge_time").fill_null(pl.lit(complete_through, TIME))
    stays = operations(encounters, events, settings)
    stays = stays.join(encounters.select("encounter_id", "discharge_time"), on="encounter_id", how="inner")
    stays = stays.filter(pl.col("end") <= seen).with_columns(until=pl.col("end") + timedelta(days=settings.window_days))
    if stays.is_empty():
        return LABELS.empty().select(_COLUMNS)
    own = events.join(stays, on="encounter_id", how="semi")
    own = own.filter(STANDS, pl.col("concept").is_in([*CONCEPTS, "diagnosis"]))
    for facts in (_onsets(stays, own, settings), _coded(stays, own)):
        stays = stays.join(facts, on="encounter_id", how="left")

    # A stay without one usable reading has not been shown to be free of the criterion.
    left, measured = pl.col("discharge_time").is_not_null(), pl.col("grade").is_not_null()
    over, met = measured & (left | (pl.col("until") <= seen)), pl.col("oxygenation_criterion_met")
    targets = {name: (pl.col(name).is_not_null(), over, pl.col(name)) for name in _GRADES}
    targets["met_and_coded_ards"] = (met.is_not_null() & pl.col("coded").fill_null(False), measured & left, met)
    values: dict[str, tuple[pl.Expr, pl.Expr]] = {
        name: (pl.when(has | ended).then(has), pl.when(has).then(at)) for name, (has, ended, at) in targets.items()
    }
    values["oxygenation_grade"] = (pl.when(over | (pl.col("grade") == 3)).then("grade"), met)
    return pl.concat(
        stays.with_columns(
            task=pl.lit(TASK), time="end", target=pl.lit(name), value=value.cast(pl.Float64), onset_time=onset
        ).select(_COLUMNS)
        for name, (value, onset) in values.items()
    )


def _onsets(stays: pl.DataFrame, events: pl.DataFrame, settings: SurgeryLabelSettings) -> pl.DataFrame:
    """The worst grade in the window, and when each was first reached."""
    time, grade = pl.col("time"), pl.col("grade")
    return (
        readings(events, settings.definition)
        .join(stays, on="encounter_id", how="inner")
        .filter(time.is_between("end", "until"))
        .group_by("encounter_id")
        .agg(grade.max(), **{name: time.filter(grade >= least).min() for name, least in _GRADES.items()})
    )


def _coded(stays: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Those with a diagnosis of ARDS that is dated in the window, or is undated."""
    codes = events.filter(pl.col("concept") == "diagnosis").filter(has_code("ards")).join(stays, on="encounter_id")
    timely = codes.filter(pl.col("time").is_between("end", "until").fill_null(True))
    return timely.select("encounter_id", coded=True).unique()
