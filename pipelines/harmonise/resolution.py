"""A site's encounters from all its rows of them, and what becomes of each row."""

from datetime import timedelta

import polars as pl

from ...schemas.concepts import name_key
from ...schemas.mapping import Mapping
from .assembly import VERDICT, as_sent, assemble, identified
from .encounters import STARTS, TIMES
from .misdated import with_misdated_stays_rejected, without_placeholder_ends
from .precedence import THING, standing_versions
from .reasons import NO_ZONE, SOUND, first_reason, impossible_stay
from .retractions import withdrawn
from .zones import instant

_RETRACTION = pl.col("level") == "retraction"
_ORIGIN = ["recorded_time", "order", "line", "part", "file", "file_id", "seen_time"]


def without_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Of sound rows that differ only in when they were sent, as those of an hourly census do, the first and the last.

    The last may stand, and the first says since when it has been claimed. Each retraction counts from its own time.
    """
    repeatable = SOUND & ~_RETRACTION
    copies = rows.filter(repeatable).sort("order", "recorded_time", "line", descending=[False, True, False])
    alike = copies.select(pl.struct(pl.exclude(_ORIGIN)).hash()).to_series()
    by_record = copies.select(pl.arg_sort_by("recorded_time", "order", "line", descending=[True, True, False]))
    places = by_record.to_series()
    last = places.filter(alike[places].is_first_distinct())
    kept = alike.is_first_distinct().scatter(last, True)
    return pl.concat([copies.filter(kept), rows.filter(~repeatable)])


def resolve_encounters(
    rows: pl.DataFrame, site: str, mapping: Mapping, max_stay: timedelta
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row for each encounter, and all the rows again with their `fate` and `reason`.

    `rows` are a whole site's, in any order. Each has its file's `file_id`, `order` and `seen_time`, and whether that is
    `admitted`, and `released` by a person.
    """
    rows = _in_utc(rows, site, mapping).sort("order", "file_id", "line", "level", "supplement").with_row_index("index")
    rows = without_placeholder_ends(rows, max_stay)
    rows = rows.with_columns(pl.col("reason").fill_null(impossible_stay(max_stay)))
    rows = rows.with_columns(planned_end=False) if mapping.shifted_dates else with_misdated_stays_rejected(rows)
    rows = identified(rows) if mapping.linked else rows
    rows = rows.with_columns(withdrawn=withdrawn(rows, rows.filter(SOUND, _RETRACTION)))
    things, overruled = standing_versions(rows.filter(SOUND, ~_RETRACTION, ~pl.col("withdrawn")))
    encounters, rows = _linked(things, rows, mapping, max_stay) if mapping.linked else _whole(things, rows, max_stay)
    encounters = encounters.with_columns(
        pl.col("hospital").fill_null(site), pl.col("admission_id").fill_null(pl.col("encounter_id")), site=pl.lit(site)
    )
    rows = rows.join(overruled, on="index", how="left")
    rows = rows.with_columns(pl.col("reason").fill_null(pl.when("admitted").then(pl.coalesce("overruled", "conflict"))))
    fate = first_reason(
        (pl.col("reason").is_not_null(), "rejected"),
        (~pl.col("admitted"), "held"),
        (_RETRACTION, "accepted"),
        (pl.col("withdrawn"), "duplicates"),
        (pl.col("chosen").is_null(), "waiting"),
        ((pl.col("index") == pl.col("chosen")) | pl.col("supplement"), "accepted"),
    )
    return encounters, rows.with_columns(fate=fate.fill_null("duplicates"))


def _whole(things: pl.DataFrame, rows: pl.DataFrame, max_stay: timedelta) -> tuple[pl.DataFrame, pl.DataFrame]:
    chosen = things.select(*THING, "conflict", chosen="index")
    return as_sent(things, max_stay), rows.join(chosen, on=THING, how="left")


def _linked(
    things: pl.DataFrame, rows: pl.DataFrame, mapping: Mapping, max_stay: timedelta
) -> tuple[pl.DataFrame, pl.DataFrame]:
    ended = rows.filter(SOUND, "anonymous", pl.coalesce("discharge_time", "icu_discharge_time").is_not_null())
    # The rows are in file order.
    since = ended.unique(THING, keep="first").select(*THING, since="order")
    things = things.join(rows.select("index", "order"), on="index", how="left", maintain_order="left")
    things = things.join(since, on=THING, how="left", maintain_order="left")
    encounters, verdicts = assemble(things, max_stay, sightings=any(source.sightings for source in mapping.encounters))
    rows = rows.join(verdicts.select(VERDICT), on=THING, how="left")
    return encounters, rows.with_columns(
        encounter_id=pl.coalesce("filed", "encounter_id"),
        withdrawn=pl.col("withdrawn") | pl.col("replaced").fill_null(False),
    )


def _in_utc(rows: pl.DataFrame, site: str, mapping: Mapping) -> pl.DataFrame:
    zones = {name_key(hospital): zone for hospital, zone in mapping.timezones.items()}
    spell = pl.col("level").is_in(["icu", "elsewhere"])
    stay = pl.when(spell).then(pl.coalesce("admission_id", "encounter_id")).otherwise("encounter_id")
    named = pl.when(SOUND).then("hospital").max().over(stay)
    hospitals = rows.select(pl.coalesce("hospital", named, pl.lit(site))).to_series()
    # A site without any zone has passed its files' gate, and so has no time that needs one.
    others = mapping.timezone or (None if zones else "UTC")
    by_hospital = {name: zones.get(name_key(name), others) for name in hospitals.unique()}
    rows = rows.with_columns(timezone=hospitals.replace_strict(by_hospital, return_dtype=pl.String))
    lacks_zone = pl.col("timezone").is_null() & pl.col("admit_time").is_not_null()
    rows = rows.with_columns(pl.col("reason").fill_null(first_reason((lacks_zone, NO_ZONE))))
    return rows.with_columns(instant(rows, name, end_of_day=name not in STARTS) for name in TIMES)
