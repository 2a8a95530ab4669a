"""Times that can be read and cannot be true: in the future, in a mistyped year, or far from their stay.

The future begins when a row's file was first read, its `seen_time`, so a replay gives the same answer on any day.
"""

from datetime import timedelta

import polars as pl

from ...schemas.concepts import VITALS
from .reasons import AFTER_DISCHARGE, BEFORE_ADMISSION, FUTURE, MISTYPED_YEAR, SOUND, STRAY, first_reason
from .times import DATE

# Data sets that hide their dates, such as MIMIC, move them into this century or the next.
SHIFTED_FROM_YEAR = 2100
# How far a hospital's clock may run ahead of ours.
CLOCK_SKEW = timedelta(minutes=15)
# No zone is further ahead of one that it might be mistaken for.
WIDEST_OFFSET = timedelta(hours=20)

_DAY = timedelta(days=1)
_YEAR = timedelta(days=365.25)
_MOST_OF_A_YEAR = 270 * _DAY
_AFTER_DISCHARGE = 14 * _DAY
_LONGEST_SILENCE = 28 * _DAY
_RECENT = 60 * _DAY
_ENDS = ("discharge_time", "icu_discharge_time")


def is_future(name: str, *, day_ends: bool) -> pl.Expr:
    """Whether the time in this column had not come. With `day_ends`, a bare date stands there as its day's end."""
    slack = pl.when((pl.col(f"{name}_clock") == DATE) & day_ends).then(_DAY).otherwise(CLOCK_SKEW)
    return (pl.col(name) > pl.col("seen_time") + slack).fill_null(False)


def event_reason(max_stay: timedelta, *, shifted: bool) -> pl.Expr:
    """Why an event's time does not fit its stay, if it does not."""
    time, admit, measured = pl.col("time"), pl.col("admit_time"), pl.col("value").is_not_null()
    # A stay that was accepted though it lies years ahead is one of a site with shifted dates.
    real_dates = (admit < pl.col("seen_time") + _YEAR) & (not shifted)
    return first_reason(
        (real_dates & (is_future("time", day_ends=False) | is_future("recorded_time", day_ends=True)), FUTURE),
        (measured & (time > pl.col("discharge_time") + _AFTER_DISCHARGE), AFTER_DISCHARGE),
        (measured & ((time - admit).abs() > max_stay), f"time is over {max_stay.days} days from admission"),
        (real_dates & pl.col("concept").is_in(VITALS) & (time < admit - _MOST_OF_A_YEAR), BEFORE_ADMISSION),
    )


def with_strays_rejected(rows: pl.DataFrame) -> pl.DataFrame:
    """An open stay has no discharge to judge by. There a last, lone time after weeks of silence is mistyped.

    It is accepted as soon as another follows it, or if it is as recent as its file.
    """
    sound = SOUND & pl.col("discharge_time").is_null()
    time = pl.col("time")
    if not rows.select((sound & (time > pl.col("admit_time") + _LONGEST_SILENCE)).any()).item():
        return rows
    moments = rows.filter(sound).group_by("encounter_id", "time").agg(pl.col("admit_time", "seen_time").min())
    moments = moments.drop_nulls().sort("encounter_id", "time")
    silence = time - pl.max_horizontal(time.shift().over("encounter_id"), "admit_time")
    moments = moments.with_columns(lone=(silence > _LONGEST_SILENCE) & (pl.col("seen_time") - time > 2 * _DAY))
    # Where the stay has no times close together, there is nothing for a lone one to differ from.
    usual = ~pl.col("lone")
    strays = moments.filter(usual.any().over("encounter_id"), usual.cum_sum(reverse=True).over("encounter_id") == 0)
    marked = rows.join(strays.select("encounter_id", "time", "lone"), on=["encounter_id", "time"], how="left")
    stray = pl.when(sound & pl.col("lone") & pl.col("value").is_not_null()).then(pl.lit(STRAY))
    return marked.with_columns(pl.col("reason").fill_null(stray)).drop("lone")


def without_placeholder_ends(rows: pl.DataFrame, max_stay: timedelta) -> pl.DataFrame:
    """Databases write a day such as 9999-12-31 for the end of a stay that has not ended."""
    start = pl.coalesce("admit_time", "icu_admit_time")

    def is_placeholder(name: str) -> pl.Expr:
        end = pl.col(name)
        new_year = end.dt.ordinal_day().is_in([1, 2, 364, 365, 366]) & (end.dt.year() >= SHIFTED_FROM_YEAR - 1)
        return ((end.dt.year() >= 2999) | (new_year & (end - start > max_stay))).fill_null(False)

    return _without_ends(rows, {name: is_placeholder(name) for name in _ENDS})


def _without_ends(rows: pl.DataFrame, unreal: dict[str, pl.Expr]) -> pl.DataFrame:
    """The rows without the ends that are `unreal`. Whoever has not been discharged has not yet survived either."""
    ends = (pl.when(~void).then(name).alias(name) for name, void in unreal.items())
    return rows.with_columns(
        *ends, died=pl.when(unreal["discharge_time"] & ~pl.col("died")).then(None).otherwise("died")
    )


def with_misdated_stays_rejected(rows: pl.DataFrame) -> pl.DataFrame:
    """Of a whole site's rows of encounters, unless most of its admissions show that its dates are shifted."""
    decades_ahead = rows.filter(SOUND).select(pl.col("admit_time") > pl.col("seen_time") + 10 * _YEAR).to_series()
    if 2 * decades_ahead.sum() > decades_ahead.count() or not decades_ahead.count():
        return rows.with_columns(planned_end=False)
    # A discharge that is only planned must not cost a current patient their stay.
    planned = {name: is_future(name, day_ends=True) for name in _ENDS}
    rows = _without_ends(rows.with_columns(planned_end=pl.any_horizontal(planned.values())), planned)
    future = [is_future(name, day_ends=False) for name in ("admit_time", "icu_admit_time", "death_time")]
    reason = first_reason(
        (SOUND & pl.any_horizontal(*future, is_future("recorded_time", day_ends=True)), FUTURE),
        (SOUND & _a_year_too_long() & ~_trusted().any().over("encounter_id", "admit_time"), MISTYPED_YEAR),
    )
    rows = rows.with_columns(pl.col("reason").fill_null(reason))
    lone = pl.col("admit_time").is_in(_lone_admissions(rows.filter(SOUND)).implode())
    return rows.with_columns(pl.col("reason").fill_null(pl.when(SOUND & lone).then(pl.lit(MISTYPED_YEAR))))


def _trusted() -> pl.Expr:
    """Whether a person has vouched for the row's admission, or it was recent when its file came."""
    return pl.col("released") | ((pl.col("seen_time") - pl.col("admit_time")).abs() < _RECENT)


def _a_year_too_long() -> pl.Expr:
    """A stay of a whole year and a usual stay's few days is far more often mistyped than true."""
    days = (pl.col("discharge_time") - pl.col("admit_time")).dt.total_days()
    return (days >= 365) & (days % 365 <= 21)


def _lone_admissions(rows: pl.DataFrame) -> pl.Series:
    """The few admission times that lie most of a year from all of a busy site's others, and whole years from its days.

    An earlier admission of a known patient is not doubted.
    """
    time = pl.col("admit_time")
    stays = rows.drop_nulls("admit_time").group_by("encounter_id", "admit_time")
    stays = stays.agg(pl.col("patient_id").min(), pl.col("discharge_time").max(), trusted=_trusted().any()).sort(
        "admit_time"
    )
    gap = time - pl.max_horizontal(time, "discharge_time").cum_max().shift()
    stays = stays.with_columns(era=(gap > _MOST_OF_A_YEAR).fill_null(False).cum_sum())
    main = stays.filter(pl.col("era") == pl.col("era").mode().max())
    lone = stays.join(main.select("era").head(1), on="era", how="anti")
    if main.height < 3 or not 0 < lone.height <= max(1, main.height // 20):
        return lone["admit_time"].clear()
    first, last, busy = main.select(first=time.min(), last=time.max(), busy=time.diff().median() <= 7 * _DAY).row(0)
    margin = 14 * _DAY
    into_year = (time - (first - margin)).dt.total_days() % 365.25
    lands_in_main = into_year <= (last - first + 2 * margin).days
    history = (time < first) & pl.col("patient_id").is_in(main["patient_id"].implode())
    history &= ~pl.col("encounter_id").is_in(main["encounter_id"].implode())
    return lone.filter(busy, lands_in_main, ~history, ~pl.col("trusted"), pl.len().over("era") <= 3)["admit_time"]
