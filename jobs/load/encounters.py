"""A site's encounters, resolved afresh from its stored rows. They are few, and a conflict may span shards."""

from dataclasses import dataclass

import polars as pl

from ...pipelines.fingerprint import fingerprint
from ...pipelines.gates.shifts import with_starts
from ...pipelines.harmonise.index import HAS_MOVED
from ...pipelines.harmonise.losses import Tally, doubtful_stays, lost_stays
from ...pipelines.harmonise.resolution import resolve_encounters
from ...pipelines.harmonise.retractions import RETRACTIONS
from ...schemas.contract import TIME
from ...schemas.tables.clinical import ENCOUNTERS
from ..lake.change import Change
from ..lake.interim import scan_interim, write_interim
from .gathering import REPEATS, EncounterParts, encounter_parts, encounter_rows
from .site import Site

_ROWS = {
    **dict.fromkeys(["encounter_id", "part", "file", "file_id", "fate", "reason", "row", "event_id"], pl.String),
    **dict.fromkeys(["patient_id", "named", "order"], pl.String),
    "line": pl.Int64,
    "recorded_time": TIME,
    "seen_time": TIME,
    "stay": pl.String,
    "start": pl.Datetime("us"),
}
_DOUBTS = ("reassigned", "planned_end")
_NO_ENCOUNTERS = ENCOUNTERS.empty().drop("shard").with_columns(**dict.fromkeys(_DOUBTS, False))
_NOTHING = (_NO_ENCOUNTERS, pl.DataFrame(schema=_ROWS), pl.DataFrame(schema=REPEATS))
_PROVENANCE = ("shard", "file", "file_id")


@dataclass(frozen=True)
class Resolution:
    """The `encounters` as they should be, the `rows` behind them with their fates, and those `published` so far.

    Rows that only repeat another are left out, and are counted for each file in `repeats`.
    """

    encounters: pl.DataFrame
    rows: pl.DataFrame
    repeats: pl.DataFrame
    published: pl.DataFrame

    @property
    def retractions(self) -> pl.DataFrame:
        return self.rows.filter(fate="accepted", encounter_id=RETRACTIONS)

    def changed(self) -> pl.Series:
        facts = [name for name in ENCOUNTERS.schema if name not in _PROVENANCE]
        both = pl.concat([self.encounters.select(facts), self.published.select(facts)])
        return both.filter(both.is_unique())["encounter_id"].unique()

    def losses(self, staged: pl.DataFrame, *, by_command: bool) -> Tally:
        """What someone must hear of, if the `staged` encounters take the place of those published."""
        now = staged.join(self.encounters.select("encounter_id", *_DOUBTS), on="encounter_id")
        lost = Tally() if by_command else lost_stays(self.published, staged, self.retractions["named"])
        return lost + doubtful_stays(self.published, now)

    def stage(self, site: Site, change: Change, index: pl.LazyFrame) -> pl.DataFrame:
        """Stage `encounters`. One that is still stale stays as it was, and so in step with its events and bins."""
        ids = index.group_by("encounter_id").agg(pl.col("stale").any(), pl.when(~HAS_MOVED).then("shard").max())
        ids = ids.collect(engine="streaming")
        stale = pl.col("encounter_id").is_in(ids.filter("stale")["encounter_id"].implode())
        shards = ids.select("encounter_id", "shard")
        fresh = ENCOUNTERS.conform(self.encounters.filter(~stale).join(shards, on="encounter_id"))
        encounters = pl.concat([fresh, self.published.filter(stale)]).sort("shard", "encounter_id")
        if not encounters.equals(self.published):
            change.replace(ENCOUNTERS, encounters, site=site.name)
        return encounters


def resolve(site: Site) -> Resolution:
    """For tasks to call. The result is kept for the run, whose steps ask for it several times."""
    parts = encounter_parts(site)
    origin = fingerprint(list(parts), site.name)
    kept = [site.run.scratch / f"{origin}.{name}.parquet" for name in ("encounters", "rows", "repeats")]
    if kept[-1].exists():
        encounters, rows, repeats = (scan_interim(path).collect() for path in kept)
    else:
        encounters, rows, repeats = found = _resolve(site, parts) if parts else _NOTHING
        for path, frame in zip(kept, found, strict=True):
            write_interim(path, frame, by_range=False)
    return Resolution(encounters, rows, repeats, site.snapshot.read(ENCOUNTERS, site=site.name))


def _resolve(site: Site, parts: EncounterParts) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    rows, repeats = encounter_rows(site, parts)
    encounters, rows = resolve_encounters(with_starts(rows), site.name, site.mapping, site.max_stay)
    fate = pl.when(pl.col("deferred") & (pl.col("fate") == "held")).then(pl.lit("waiting")).otherwise("fate")
    return encounters.select(_NO_ENCOUNTERS.columns), rows.with_columns(fate=fate).select(list(_ROWS)), repeats
