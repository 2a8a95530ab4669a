"""The tables of patients, encounters and the places where they happen."""

from datetime import timedelta

import polars as pl

from .elements import (
    CODING,
    CONCEPT,
    CONCEPTS,
    IDENTIFIERS,
    ITEM,
    PERIOD,
    REFERENCE,
    at,
    code,
    codes,
    first,
    id_in,
    instant,
    parsed,
    shape,
    words,
)

_UNDER_WAY = ["arrived", "triaged", "in-progress", "onleave"]
_LONGEST_VISIT = timedelta(hours=6)
_LOCATIONS = pl.List(shape("status", location=REFERENCE, period=PERIOD))
_LINKS = pl.List(shape("type", other=REFERENCE))
_OTHER = id_in("other", "Patient", ITEM)


def patients(lines: pl.Series) -> pl.DataFrame:
    parts = pl.List(shape("url", "valueString", valueCoding=CODING))
    extensions = pl.List(shape("url", extension=parts))
    rows = parsed(
        lines, "gender", "birthDate", "deceasedDateTime", "deceasedBoolean", extension=extensions, link=_LINKS
    )
    races = first(pl.col("extension"), at("extension", ITEM), at("url", ITEM).str.ends_with("us-core-race"))
    born, dead = pl.col("birthDate"), pl.col("deceasedDateTime")
    return rows.select(
        "id",
        "gender",
        "lastUpdated",
        # Anonymised records give only a year or a month. Its middle is never more than half a year out.
        born=born.str.replace(r"^(\d{4})$", "$1-07-01").str.replace(r"^(\d{4}-\d\d)$", "$1-15"),
        dead=pl.when(dead.str.len_bytes() >= len("2000-01-01")).then(dead),
        deceased=pl.when(dead.is_not_null() | (pl.col("deceasedBoolean") == "true")).then(pl.lit("true")),
        replaced_by=first(pl.col("link"), _OTHER, at("type", ITEM) == "replaced-by"),
        race=first(races, pl.coalesce(at("valueCoding.display", ITEM), at("valueString", ITEM))),
    )


def replacements(lines: pl.Series) -> pl.DataFrame:
    """One row for each patient that a Patient says it has replaced."""
    replaced = pl.col("link").list.eval(pl.when(at("type", ITEM) == "replaces").then(_OTHER))
    rows = parsed(lines, link=_LINKS).select("id", "lastUpdated", replaced=replaced)
    return rows.explode("replaced").drop_nulls("replaced")


def encounters(lines: pl.Series) -> pl.DataFrame:
    return _encounters(lines).drop("location")


def transfers(lines: pl.Series) -> pl.DataFrame:
    """One row for each place that an encounter has been in, with the encounter's own columns.

    Some servers give only the present bed, without a period. A version then shows where the patient was when it was
    saved: there from `seen` on, or else no longer there by `gone`. The last bed of a finished stay dates nothing.
    """
    rows = _encounters(lines).with_row_index("row").explode("location").drop_nulls("location")
    start, end, status = at("location.period.start"), at("location.period.end"), at("location.status")
    alone, is_part = pl.len().over("row") == 1, pl.col("part_of").is_not_null()
    rows = rows.with_columns(
        place=id_in("location.location", "Location"),
        place_name=at("location.location.display"),
        place_status=status,
        # A part of an admission that has one place is the time spent there.
        entered=pl.coalesce(start, pl.when(alone, is_part).then("began")),
        undated=((start.count().over("row") == 0) | (start.is_null() & status.eq_missing("active"))) & ~is_part,
        present=(status == "active").fill_null(alone) & end.is_null(),
    )
    moved_on = pl.when(status.ne_missing("active")).then(_next_start(rows))
    return rows.with_columns(
        exited=pl.coalesce(end, moved_on, "ended"),
        seen=pl.when("undated", "present", pl.col("status").is_in(_UNDER_WAY)).then("lastUpdated"),
        gone=pl.when("undated").then(pl.coalesce(end, "ended", "lastUpdated")),
    ).drop("location", "row", "undated", "present")


def _next_start(places: pl.DataFrame) -> pl.Series:
    """When the patient next entered a place, in the same version of the encounter."""
    real = ~pl.col("place_status").is_in(["planned", "reserved"]).fill_null(False)
    # A patient who is back from a scan or from theatre has not given up their bed.
    visit = instant(at("location.period.end")) - instant(pl.col("entered")) < _LONGEST_VISIT
    starts = (
        places.filter(real, ~visit.fill_null(False))
        .select("row", "entered")
        .drop_nulls()
        .unique()
        .sort(instant(pl.col("entered")), "entered")
    )
    starts = starts.with_columns(next=pl.col("entered").shift(-1).over("row"))
    return places.select("row", "entered").join(starts, on=["row", "entered"], how="left", maintain_order="left")[
        "next"
    ]


def _encounters(lines: pl.Series) -> pl.DataFrame:
    references = dict.fromkeys(["subject", "partOf", "serviceProvider"], REFERENCE)
    stay = shape(dischargeDisposition=CONCEPT)
    shapes = {"class": CODING, "type": CONCEPTS, "identifier": IDENTIFIERS, "hospitalization": stay}
    rows = parsed(lines, period=PERIOD, location=_LOCATIONS, **references, **shapes)
    disposition = at("hospitalization.dischargeDisposition")
    rows = rows.with_columns(first_place=first(pl.col("location"), at("location", ITEM)))
    # While a stay is under way, its end is only a plan.
    began, ended = (
        at("period.start"),
        pl.when(~pl.col("status").is_in(_UNDER_WAY).fill_null(False)).then(at("period.end")),
    )
    return rows.select(
        "id",
        "status",
        "lastUpdated",
        "location",
        patient=id_in("subject", "Patient"),
        part_of=id_in("partOf", "Encounter"),
        class_code=at("class.code"),
        class_name=at("class.display"),
        type_codes=codes("type"),
        id_system=first(pl.col("identifier"), at("system", ITEM)),
        hospitalized=pl.col("hospitalization").is_not_null().cast(pl.String),
        disposition=pl.concat_str(code(disposition), words(disposition), separator=" ", ignore_nulls=True),
        began=began,
        ended=ended,
        provider=id_in("serviceProvider", "Organization"),
        provider_name=at("serviceProvider.display"),
        place=id_in("first_place", "Location"),
        place_name=at("first_place.display"),
        place_names=pl.col("location").list.eval(at("location.display", ITEM)).list.join("; "),
        hours=(instant(pl.coalesce(ended, "lastUpdated")) - instant(began)).dt.total_hours().cast(pl.String),
    )


def locations(lines: pl.Series) -> pl.DataFrame:
    rows = parsed(lines, "name", type=CONCEPTS, partOf=REFERENCE)
    return rows.select("name", "lastUpdated", key="id", type_codes=codes("type"), within=at("partOf.display"))


def organizations(lines: pl.Series) -> pl.DataFrame:
    return parsed(lines, "name").select("name", "lastUpdated", key="id")
