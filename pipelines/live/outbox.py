"""Which scores may be sent. That is asked when they are queued, and again before each round of sending."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

import polars as pl

from ...schemas.settings.live import LiveSettings
from ...schemas.tables.outbox import OUTBOX
from ..bins.timeline import STAY_END
from ..sources.identifiers import keyed_hash
from .stays import dead, under_each_id

ENDED = "the stay has ended, or is now another patient's"
DIED = "the patient has died"
QUIET = "no recent value of what the model rests on"
AHEAD = "its times are in the future"
SILENCED = "the site is silent, or another model serves there"

PENDING = pl.col("status") == "pending"

# These predict for the whole admission, where task files predict for its ICU stay.
_BEYOND_ICU = pl.col("task").is_in(["ards", "surgery"])
# An operation is scored once, and tests that were taken in the weeks before it count.
_OPERATION = pl.col("task") == "surgery"
_IDS = ["encounter_id", "patient_id"]
_CONTROL_ID_LENGTH = 20  # All that MSH-10 holds.


def addressed(
    scores: pl.DataFrame, encounters: pl.DataFrame, settings: LiveSettings, now: datetime, ahead: Collection[str] = ()
) -> pl.DataFrame:
    """The scores with whom each is about, and the status that its message starts in.

    They have a `measured_time` and, if the model rests on measurements, the `oldest_inputs`. The stays that are
    `ahead` have measurements in the future.
    """
    people = encounters.select(*_IDS, "admission_id", "icu_admit_time", "icu_discharge_time")
    rows = scores.join(people, on="encounter_id", how="inner", maintain_order="left")
    rows = rows.with_columns(status=pl.lit("pending"), note=pl.lit(None, pl.String))
    rows = _withheld(reviewed(rows, encounters, settings, now), pl.col("encounter_id").is_in(list(ahead)), AHEAD)
    oldest = pl.col("oldest_inputs") if "oldest_inputs" in rows else pl.lit(None, pl.String)
    quiet = (pl.col("time") - pl.col("measured_time")) / timedelta(hours=1) > _quiet_hours(settings)
    note = pl.concat_str(pl.lit(QUIET), oldest, separator=": ", ignore_nulls=True)
    return _withheld(rows, quiet.fill_null(oldest.is_not_null() | ~_OPERATION), note)


def queued(rows: pl.DataFrame, salt: str, now: datetime) -> pl.DataFrame:
    """Rows of `outbox`. An id follows from what is scored, so a lake that was restored repeats it and no other."""
    scored = rows.select("site", "task", "encounter_id", pl.col("time").dt.epoch("us"), "target")
    ids = [keyed_hash(salt, repr(key))[:_CONTROL_ID_LENGTH] for key in scored.iter_rows()]
    rows = rows.with_columns(control_id=pl.Series(ids, dtype=pl.String), month=pl.col("time").dt.strftime("%Y-%m"))
    return OUTBOX.conform(rows.with_columns(created_time=now, attempts=0))


def reviewed(rows: pl.DataFrame, encounters: pl.DataFrame, settings: LiveSettings, now: datetime) -> pl.DataFrame:
    """The rows, with those that are too old or too new, or about a patient who has left or died, no longer pending."""
    stays = under_each_id(encounters.with_columns(dead=dead(now))).with_columns(encounter_id="said_of")

    def among(chosen: pl.Expr) -> pl.Expr:
        return pl.struct(_IDS).is_in(stays.filter(chosen).select(pl.struct(_IDS)).to_series().implode())

    def before(end: pl.Expr) -> pl.Expr:
        return among(pl.min_horizontal(end, "discharge_time").gt(now).fill_null(True))

    stale = PENDING & _too_old(settings, now)
    rows = rows.with_columns(status=pl.when(stale).then(pl.lit("stale")).otherwise("status"))
    rows = _withheld(_withheld(rows, among(pl.col("dead")), DIED), pl.col("time") > now, AHEAD)
    return _withheld(rows, ~before(STAY_END) & ~(_BEYOND_ICU & before(pl.col("discharge_time"))), ENDED)


def cleared(rows: pl.DataFrame, speaking: Mapping[str, int]) -> pl.DataFrame:
    """The rows, of which only those stay pending whose task and version are `speaking` at the site."""
    version = pl.col("task").replace_strict(dict(speaking), default=None, return_dtype=pl.Int64)
    return _withheld(rows, pl.col("version").ne_missing(version), SILENCED)


def withheld_for(rows: pl.DataFrame) -> Counter[str]:
    """How many rows are withheld for each reason, leaving out which inputs a stay lacks."""
    return Counter(rows.filter(status="withheld")["note"].str.replace(": .*", ""))


def in_sending_order(rows: pl.DataFrame) -> pl.DataFrame:
    """Stays with an alarm go first, each in order of time. What has failed goes last, so that it blocks nothing."""
    return rows.sort("attempts", ~pl.col("alarm").any().over("encounter_id"), "time", "control_id")


def heard_alarms(outbox: pl.LazyFrame, settings: LiveSettings, now: datetime) -> pl.LazyFrame:
    """The alarms that have reached the receiver, or still may."""
    return outbox.filter("alarm", (pl.col("status") == "sent") | (PENDING & ~_too_old(settings, now)))


def _quiet_hours(settings: LiveSettings) -> pl.Expr:
    in_icu = pl.col("time").is_between("icu_admit_time", pl.col("icu_discharge_time").fill_null(pl.col("time")))
    by_place = pl.when(in_icu).then(settings.quiet_hours).otherwise(settings.ward_quiet_hours)
    return pl.when(_OPERATION).then(settings.preoperative_days * 24).otherwise(by_place)


def _too_old(settings: LiveSettings, now: datetime) -> pl.Expr:
    return pl.col("time") + settings.stale < now


def _withheld(rows: pl.DataFrame, condition: pl.Expr, note: str | pl.Expr) -> pl.DataFrame:
    changes = {"status": pl.lit("withheld"), "note": pl.lit(note) if isinstance(note, str) else note}
    return rows.with_columns(
        pl.when(PENDING & condition).then(text).otherwise(name).alias(name) for name, text in changes.items()
    )
