"""Which version of an encounter stands: the one recorded later, and else the one in the later file.

A *thing* is an encounter, or a patient, admission or ICU stay that encounters are joined from. A *version* is what one
file says of it under one recorded time. A version that is in conflict is overruled, and the one before it stands.
"""

import polars as pl

from .encounters import FIELDS, QUALIFIERS
from .reasons import CONFLICT, DROPPED_ZEROS, TWO_PATIENTS, first_reason

THING = ["level", "encounter_id"]

_VERSION = [*THING, "stamp", "order"]
_KEPT = ["index", "file", "file_id", "timezone", "anonymous", "planned_end"]
_FACTS = [name for name in FIELDS if name not in ("recorded_time", "death_time", *QUALIFIERS)]
_PATIENT = pl.col("patient_id")
_START = pl.coalesce("admit_time", "icu_admit_time")
_CLEAN = pl.col("conflict").is_null()


def standing_versions(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row for each thing, and the `index` of each row that is `overruled`, with the reason.

    The rows are sound, and numbered in file order.
    """
    own = _stamped(rows.filter(~pl.col("supplement")))
    versions = _against_first(_versions(own))
    versions = _against_other_stays(_against_other_stays(versions))
    things = _latest(versions.filter(_CLEAN))
    # A conflict that a later version has settled is no more than an earlier version.
    unsettled = versions.filter(_CLEAN.cum_sum(reverse=True).over(THING) == 0)
    overruled = own.join(unsettled, on=_VERSION, nulls_equal=True).select("index", overruled="conflict")
    things, contradicted = _supplemented(things, rows.filter("supplement"))
    return things.with_columns(conflict=pl.lit(None, pl.String)), pl.concat([overruled, contradicted])


def _stamped(rows: pl.DataFrame) -> pl.DataFrame:
    """A row without a recorded time is as recent as the most recent one in the files before its own."""
    recorded = pl.col("recorded_time")
    if rows["recorded_time"].null_count() in (0, rows.height):
        return rows.with_columns(stamp=recorded)
    rows = rows.sort("order", "recorded_time", "index")
    return rows.with_columns(stamp=recorded.fill_null(recorded.cum_max().forward_fill().over(THING)))


def _differ(name: str) -> pl.Expr:
    return (pl.col(name).min() != pl.col(name).max()).fill_null(False)


def _versions(rows: pl.DataFrame) -> pl.DataFrame:
    """One row for each version, from the earliest, with its `conflict`."""
    several = rows.select(_VERSION).is_duplicated()
    columns = [*_VERSION, *FIELDS, *_KEPT, "unsent"]
    single = rows.filter(~several).select(*columns, conflict=pl.lit(None, pl.String))
    return pl.concat([single, _merged(rows.filter(several)).select(single.columns)]).sort("stamp", "order")


def _merged(rows: pl.DataFrame) -> pl.DataFrame:
    """Of one version's rows, those with the latest discharge, and of their fields the filled ones."""
    # A later discharge says nothing about whose stay it is, so patients are counted before that tie-break.
    rows = rows.with_columns(two_patients=_differ("patient_id").over(_VERSION))
    for name in ("discharge_time", "icu_discharge_time"):
        rows = rows.filter(pl.col(name).eq_missing(pl.col(name).max().over(_VERSION)))
    differ = pl.any_horizontal(map(_differ, _FACTS))
    conflict = first_reason((pl.col("two_patients").any(), TWO_PATIENTS), (differ, CONFLICT))
    kept = pl.col(*_KEPT, "unsent").sort_by("index").first()
    return rows.group_by(_VERSION).agg(pl.col(FIELDS).max(), kept, conflict=conflict)


def _against_first(versions: pl.DataFrame) -> pl.DataFrame:
    """A later file may give a stay to another patient. If it also starts at another time, it is another stay."""
    if not versions.select(_differ("patient_id").over(THING).any()).item():
        return versions.with_columns(reassigned=False)
    first, stamp = (pl.col(name).filter(_CLEAN).first().over(THING) for name in ("patient_id", "stamp"))
    other = (first != _PATIENT).fill_null(False)
    versions = versions.with_columns(other=other, newer=(pl.col("stamp") > stamp).fill_null(False), first=first)
    versions = versions.with_columns(same_stay=(~pl.col("other")).any().over(*THING, _START) | pl.col("newer"))
    conflict = first_reason(
        (pl.col("other") & (pl.col("first").str.strip_chars_start("0") == _PATIENT), DROPPED_ZEROS),
        (pl.col("other") & ~pl.col("same_stay").any().over(*THING, "patient_id"), TWO_PATIENTS),
    )
    versions = versions.with_columns(pl.col("conflict").fill_null(conflict), reassigned=other & ~pl.col("newer"))
    return versions.drop("other", "newer", "first", "same_stay")


def _against_other_stays(versions: pl.DataFrame) -> pl.DataFrame:
    """Where the stays of one admission name several patients, it stays with the one that an earlier file gave it to."""
    claim = ["admission_id", "patient_id"]
    clean = versions.filter(_CLEAN, pl.col("admission_id").is_not_null(), level="encounter")
    standing = clean.unique(THING, keep="last").filter(_differ("patient_id").over("admission_id"))
    if standing.is_empty():
        return versions
    claims = clean.join(standing, on=claim, how="semi").group_by(claim).agg(pl.col("order").min())
    earliest = pl.col("order") == pl.col("order").min().over("admission_id")
    claims = claims.with_columns(earliest=earliest)
    lost = claims.filter(~pl.col("earliest") | (pl.col("earliest").sum().over("admission_id") > 1))
    versions = versions.join(
        lost.select(*claim, lost=pl.lit(TWO_PATIENTS)), on=claim, how="left", maintain_order="left"
    )
    return versions.with_columns(pl.col("conflict").fill_null(pl.col("lost"))).drop("lost")


def _latest(versions: pl.DataFrame) -> pl.DataFrame:
    """Each thing's last version. A field that its file has no column for stays as an earlier one gave it."""
    columns = [*THING, *FIELDS, *_KEPT, "reassigned"]
    last = versions.unique(THING, keep="last", maintain_order=True).select(columns)
    if versions["unsent"].n_unique() < 2:
        return last
    several = versions.filter(pl.struct(THING).is_duplicated())
    sent = {name: ~pl.col("unsent").str.contains(f"\\b{name}\\b") | pl.col(name).is_not_null() for name in FIELDS}
    several = several.with_columns(**{f"{name}_sent": flag for name, flag in sent.items()})
    fields = (pl.col(name).filter(pl.col(f"{name}_sent")).last() for name in FIELDS)
    joined = several.group_by(THING).agg(*fields, pl.col(*_KEPT, "reassigned").last())
    # An end from an earlier file is void if the start has since moved past it.
    backwards = (pl.col("discharge_time") < _START) | (pl.col("icu_discharge_time") < pl.col("icu_admit_time"))
    joined = joined.filter(~backwards.fill_null(False))
    return pl.concat([last.join(joined, on=THING, how="anti"), joined.select(columns)])


def _supplemented(things: pl.DataFrame, supplements: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The things with their empty fields filled, and the latest supplements that contradict what stands."""
    supplements = _stamped(supplements)
    filled = (pl.col(name).sort_by("stamp", "order", name).drop_nulls().last() for name in FIELDS)
    things = things.join(supplements.group_by(THING).agg(filled), on=THING, how="left", suffix="_filled")
    things = things.select(
        pl.coalesce(name, f"{name}_filled") if name in FIELDS else name
        for name in things.columns
        if not name.endswith("_filled")
    )
    latest = supplements.filter(pl.col("order") == pl.col("order").max().over(THING))
    latest = latest.filter(pl.col("stamp").eq_missing(pl.col("stamp").max().over(THING)))
    both = latest.join(things, on=THING, suffix="_standing")
    contradicts = pl.any_horizontal(pl.col(name) != pl.col(f"{name}_standing") for name in _FACTS)
    return things, both.filter(contradicts).select("index", overruled=pl.lit(CONFLICT))
