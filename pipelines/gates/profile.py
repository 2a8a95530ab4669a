"""A file's profile: the counts and quartiles that its gate judges, and that later files are compared with."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

import polars as pl
from pydantic import BaseModel, Field

from ...schemas.concepts import LABS, MEASUREMENTS, VITALS
from ...schemas.mapping import Mapping
from ..harmonise.misdated import CLOCK_SKEW, SHIFTED_FROM_YEAR, WIDEST_OFFSET
from ..harmonise.spreadsheet_ids import look_rounded
from ..harmonise.times import DATE, LOCAL
from ..harmonise.vocabulary import IGNORED
from ..harmonise.zones import instant

# Less than the hour by which a wrong zone or a missed change to summer time moves a clock.
_SHIFT = timedelta(minutes=45)


class Share(BaseModel):
    """`some` of `all`."""

    some: int = 0
    all: int = 0

    def __add__(self, other: "Share") -> "Share":
        return Share(some=self.some + other.some, all=self.all + other.all)

    @property
    def value(self) -> float:
        return self.some / self.all if self.all else 0.0


class ConceptProfile(BaseModel):
    rejected: Share = Field(default_factory=Share)
    quartiles: list[float] = Field(default_factory=list)
    encounters: int = 0

    def __add__(self, other: "ConceptProfile") -> "ConceptProfile":
        # A weighted mean of quartiles is not exact, but it is near enough to tell one unit from another.
        parts = [part for part in (self, other) if part.quartiles]
        encounters = sum(part.encounters for part in parts)
        quartiles = [sum(p.quartiles[i] * p.encounters for p in parts) / encounters for i in range(3) if parts]
        return ConceptProfile(rejected=self.rejected + other.rejected, quartiles=quartiles, encounters=encounters)


class Profile(BaseModel):
    rows: int = 0
    skipped: int = 0
    """Rows of the file that gave none of the raw log."""
    reasons: dict[str, int] = Field(default_factory=dict)
    unread: dict[str, int] = Field(default_factory=dict)
    """For each field of encounters, the rows in which it was not understood."""
    concepts: dict[str, ConceptProfile] = Field(default_factory=dict)
    clock: dict[str, Share] = Field(default_factory=dict)
    """Each sign of a wrong clock, among the rows or stays that could show it."""
    rounded_ids: bool = False

    @property
    def rejected(self) -> Share:
        ignored = self.reasons.get(IGNORED, 0)
        return Share(some=sum(self.reasons.values()) - ignored, all=self.rows - ignored)


def combine(profiles: Iterable[Profile]) -> Profile:
    total, reasons, unread = Profile(), Counter[str](), Counter[str]()
    for profile in profiles:
        total.rows += profile.rows
        total.skipped += profile.skipped
        total.rounded_ids |= profile.rounded_ids
        reasons.update(profile.reasons)
        unread.update(profile.unread)
        for name, concept in profile.concepts.items():
            total.concepts[name] = total.concepts.get(name, ConceptProfile()) + concept
        for name, share in profile.clock.items():
            total.clock[name] = total.clock.get(name, Share()) + share
    total.reasons, total.unread = dict(reasons), dict(unread)
    return total


def profile_block(raw: pl.DataFrame, found: dict[str, pl.DataFrame], mapping: Mapping, seen: datetime) -> Profile:
    """Of a block of a file that was first `seen` at that time, given what it was harmonised into."""
    used = pl.concat([rows["line"] for rows in found.values()]).n_unique() if found else 0
    zones = [Profile(clock=_zone_signs(rows, mapping, seen)) for rows in found.values() if not mapping.shifted_dates]
    return combine([Profile(skipped=raw.height - used), *map(profile_rows, found.values()), *zones])


def profile_rows(rows: pl.DataFrame) -> Profile:
    """Of harmonised rows, of events or of encounters."""
    profile = Profile(rows=rows.height, reasons=dict(rows["reason"].drop_nulls().value_counts().iter_rows()))
    profile.rounded_ids = look_rounded(rows)
    if "unread" in rows:
        fields = rows["unread"].filter(rows["reason"].is_null()).str.split(" ").explode().drop_nulls()
        profile.unread = dict(fields.value_counts().iter_rows())
    if "concept" in rows:
        profile.concepts, profile.clock = _concepts(rows), {"recorded_early": _recorded_early(rows)}
    return profile


def _zone_signs(rows: pl.DataFrame, mapping: Mapping, seen: datetime) -> dict[str, Share]:
    zones = [*mapping.timezones.values(), *filter(None, [mapping.timezone])]
    signs = {} if zones else {"needs_zone": _needs_zone(rows)}
    return signs | ({"ahead": _ahead(rows, zones or ["UTC"], seen)} if "concept" in rows else {})


def _needs_zone(rows: pl.DataFrame) -> Share:
    """Of the times without an offset, those in a year that is not made up."""
    names = [name for name in rows.columns if f"{name}_clock" in rows and name != "birth_time"]
    years = pl.concat(rows[name].filter(rows[f"{name}_clock"] == LOCAL).dt.year() for name in names)
    return Share(some=int((years < SHIFTED_FROM_YEAR).sum()), all=len(years))


def _ahead(events: pl.DataFrame, zones: list[str], seen: datetime) -> Share:
    """Of the stays' times of measurement from a day before the file was seen, those in the hours after."""
    time, now = pl.col("time"), seen.replace(tzinfo=None)
    near = time.is_between(now - 2 * WIDEST_OFFSET, now + 2 * WIDEST_OFFSET) & (pl.col("time_clock") < DATE)
    moments = events.select("encounter_id", "time", "time_clock", "value").filter(near).drop_nulls()
    moments = moments.drop("value").unique()
    # Which of a site's zones a row is in is not known yet, so it has the benefit of each.
    in_zones = (moments.with_columns(timezone=pl.lit(zone)) for zone in zones)
    times = pl.select(
        pl.min_horizontal(rows.select(instant(rows, "time")).to_series() for rows in in_zones)
    ).to_series()
    times = times.filter(times.is_between(seen - timedelta(days=1), seen + WIDEST_OFFSET))
    return Share(some=int((times > seen + CLOCK_SKEW).sum()), all=len(times))


def _concepts(events: pl.DataFrame) -> dict[str, ConceptProfile]:
    rows = events.select("concept", "encounter_id", "value", "reason")
    rows = rows.filter(pl.col("concept").is_in([*LABS, "temperature"]))
    sound = pl.col("reason").is_null() & pl.col("value").is_not_null()
    stats = rows.group_by("concept").agg(
        pl.len(),
        pl.col("reason").count(),
        pl.col("encounter_id").filter(sound).n_unique(),
        *(pl.col("value").filter(sound).quantile(q).alias(str(q)) for q in (0.25, 0.5, 0.75)),
    )
    return {
        concept: ConceptProfile(rejected=Share(some=bad, all=n), encounters=stays, quartiles=quartiles if stays else [])
        for concept, n, bad, stays, *quartiles in stats.iter_rows()
    }


def _recorded_early(events: pl.DataFrame) -> Share:
    same_clock = (pl.col("time_clock") == pl.col("recorded_time_clock")) & (pl.col("time_clock") < DATE)
    early = pl.when(same_clock & pl.col("concept").is_in(MEASUREMENTS)).then(
        pl.col("recorded_time") < pl.col("time") - _SHIFT
    )
    return Share(**events.select(some=early.sum(), all=early.count()).row(0, named=True))


def spans(events: pl.DataFrame) -> pl.DataFrame:
    """Each encounter's number of rows, and the first and last time of its vitals."""
    timed = pl.col("concept").is_in(VITALS) & pl.col("reason").is_null() & (pl.col("time_clock") < DATE)
    ids = [name for name in ("encounter_id", "named") if name in events]
    rows = events.select(*ids, pl.when(timed).then("time"), pl.when(timed).then("time_clock"))
    clock = pl.col("time_clock").max()
    return rows.group_by(ids).agg(
        rows=pl.len(), first=pl.col("time").min(), last=pl.col("time").max(), first_clock=clock, last_clock=clock
    )


def clock_against_stays(spans: pl.DataFrame, encounters: pl.DataFrame) -> dict[str, Share]:
    """Of the stays that a file sees begin or end, how many have vitals beyond that point."""
    if "named" in spans:
        spans = spans.with_columns(encounter_id="named")
        encounters = pl.concat([encounters, encounters.with_columns(encounter_id="admission_id")])
    stays = spans.drop_nulls("first").join(
        encounters.select("encounter_id", "admit_time", "discharge_time", "timezone"), on="encounter_id"
    )
    stays = stays.with_columns(instant(stays, "first"), instant(stays, "last")).group_by("encounter_id")
    stays = stays.agg(pl.col("first").min(), pl.col("last", "admit_time", "discharge_time").max())
    first, last, admit, discharge = map(pl.col, ("first", "last", "admit_time", "discharge_time"))
    # Not quite the extremes, which one mistyped row would put far out.
    begins, ends = first.bottom_k(2).max(), last.top_k(2).min()
    signs = {
        "before_admission": pl.when(admit >= begins).then(first < admit - _SHIFT),
        "after_discharge": pl.when(discharge <= ends).then(last > discharge + _SHIFT),
        "outside_stay": (last < admit - _SHIFT) | (first > discharge + _SHIFT).fill_null(False),
    }
    return {name: Share(**stays.select(some=s.sum(), all=s.count()).row(0, named=True)) for name, s in signs.items()}
