"""Comparing new files with the site's stays and earlier files, for the part of their gate that needs those."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from ...pipelines.gates.files import history_measures
from ...pipelines.gates.profile import Profile, Share, clock_against_stays
from ...pipelines.gates.shifts import SERIES, shift_of_values, shifts_of_stays, with_starts
from ...pipelines.harmonise.placement import patients_of_ids
from ...pipelines.harmonise.spreadsheet_ids import IS_PADDED, dropped_zeros, without_zeros
from ...pipelines.harmonise.times import DATE
from ...pipelines.harmonise.zones import instant
from ...pipelines.sources.identifiers import PATIENT
from ...schemas.tables.clinical import EVENTS
from ...schemas.tables.provenance import ENCOUNTER_FILES
from ..lake.held import Held
from .encounters import Resolution, resolve
from .gathering import Part, read_events
from .site import Site, SourceFile

# A shifted feed shows in any few of its stays.
_SAMPLE_STAYS = 16


@dataclass(frozen=True)
class Comparison:
    """Each `file_id`'s signs of a wrong clock, the shift with which it repeats rows, and who has its ids' zeros."""

    clocks: dict[str, dict[str, Share]]
    shifts: dict[str, timedelta]
    dropped_zeros: list[tuple[str, str]]


def compare(site: Site, spans: dict[str, Held], new: list[str], history: Profile) -> Comparison:
    """For a task to call. `new` are the ids of the files that have passed their own checks."""
    resolution, found = resolve(site), {file_id: held.read() for file_id, held in spans.items()}
    clocks = {file_id: clock_against_stays(rows, resolution.encounters) for file_id, rows in found.items()}

    def fits(file_id: str) -> bool:
        profile = site.files[file_id].profile()
        profile.clock |= clocks[file_id]
        return not any(measure.fails for measure in history_measures(profile, history))

    # A file that will be held anyway is no yardstick for the others.
    sound = {file_id: rows for file_id, rows in found.items() if file_id in new and fits(file_id)}
    return Comparison(
        clocks,
        _shifts_of_stays(site, resolution, new) | _shifts_of_values(site, resolution, sound),
        [pair for pair in _dropped_zeros(site, resolution, sound) if set(pair) & set(new)],
    )


def _shifts_of_stays(site: Site, resolution: Resolution, new: list[str]) -> dict[str, timedelta]:
    rows = resolution.rows.filter(pl.col("fate") != "held").drop_nulls("stay")
    if rows.n_unique(["stay", "start"]) == rows.n_unique("stay"):
        return {}

    def starts(file: SourceFile) -> pl.DataFrame:
        """Read afresh, since the site's rows are kept without their repeats."""
        parts = pl.concat(Part.of(file, name).scan(site.store) for name in file.named("encounters"))
        return with_starts(parts.collect()).select("stay", "start").drop_nulls()

    files = sorted((site.files[file_id] for file_id in new), key=lambda file: file.order)
    earlier = rows.filter(~pl.col("file_id").is_in(new)).sort("order").select("stay", "start")
    return shifts_of_stays(((file.file_id, starts(file)) for file in files if file.named("encounters")), earlier)


def _shifts_of_values(site: Site, resolution: Resolution, spans: dict[str, pl.DataFrame]) -> dict[str, timedelta]:
    """Each file against what is published, and against the sound new files before it."""
    if not spans:
        return {}
    # What is published was read in the zone that its stay had then.
    stays = pl.concat(
        (rows.select("encounter_id", "admission_id", "patient_id", "timezone"))
        for rows in (resolution.published, resolution.encounters)
    ).unique("encounter_id", keep="first")
    files = sorted(spans, key=lambda file_id: site.files[file_id].order)
    samples = _samples(stays, resolution.published, {file_id: spans[file_id] for file_id in files})
    if samples.is_empty():
        return {}
    stays = stays.join(samples, on="patient_id", how="semi")
    owners = patients_of_ids(stays).join(stays.unique("patient_id").select("patient_id", "timezone"), on="patient_id")
    earlier, shifts = _published_values(site, resolution.published.join(stays, on="encounter_id", how="semi")), {}
    for file_id in files:
        rows = _new_values(site, file_id, spans[file_id].join(owners, on="encounter_id"))
        if shift := shift_of_values(rows, earlier):
            shifts[file_id] = shift
        else:
            earlier = pl.concat([earlier, rows])
    return shifts


def _samples(stays: pl.DataFrame, published: pl.DataFrame, spans: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """A few of the patients whom each file has and who were known before it. Neighbours are quick to read."""
    named = pl.concat(rows.select("encounter_id", file_id=pl.lit(file_id)) for file_id, rows in spans.items())
    named = named.join(patients_of_ids(stays), on="encounter_id", maintain_order="left")
    named = named.unique(["file_id", "patient_id"], maintain_order=True)
    known = ~pl.col("patient_id").is_first_distinct() | pl.col("patient_id").is_in(published["patient_id"].implode())
    first = named.filter(known).sort("encounter_id").group_by("file_id").head(_SAMPLE_STAYS)
    return first.select("patient_id").unique()


def _published_values(site: Site, stays: pl.DataFrame) -> pl.DataFrame:
    events = site.snapshot.scan(EVENTS, site=site.name, shard=stays["shard"].unique().to_list())
    events = events.filter(pl.col("encounter_id").is_in(stays["encounter_id"].implode()))
    events = events.select("encounter_id", "concept", "time", "value").drop_nulls().collect()
    return events.join(stays, on="encounter_id").select(*SERIES, "time", "value")


def _new_values(site: Site, file_id: str, spans: pl.DataFrame) -> pl.DataFrame:
    """The file's measurements for the ids in `spans`, which has the patient and zone of each."""
    columns = [*SERIES, "time", "value"]
    if spans.is_empty():
        return EVENTS.empty().with_columns(patient_id="encounter_id").select(columns)
    parts = [Part.of(site.files[file_id], name) for name in spans["part"].unique()]
    rows = read_events(site.store, parts, spans["encounter_id"].unique())
    rows = rows.filter(pl.col("reason").is_null(), pl.col("value").is_not_null(), pl.col("time_clock") < DATE)
    rows = rows.join(spans.select("encounter_id", "patient_id", "timezone").unique(), on="encounter_id")
    return rows.with_columns(instant(rows, "time"), pl.col("concept").cast(pl.String)).select(columns)


def _dropped_zeros(site: Site, resolution: Resolution, spans: dict[str, pl.DataFrame]) -> list[tuple[str, str]]:
    """Pairs of admitted files, of which the first has ids without the leading zeros that the second gives them."""
    sound = resolution.rows.filter(pl.col("fate") != "held")
    frames = [sound.select("file_id", id=id_) for id_ in ("encounter_id", PATIENT + pl.col("patient_id"))]
    for file_id, rows in spans.items():
        frames += [rows.select(file_id=pl.lit(file_id), id=name) for name in ("encounter_id", "named") if name in rows]
    # The events of earlier files matter only where they found no encounter.
    index = site.snapshot.scan(ENCOUNTER_FILES, site=site.name).filter(pl.col("waiting") > 0)
    ids = pl.concat([*frames, index.select("file_id", id="encounter_id").collect()])
    padded = ids.filter(IS_PADDED)
    if padded.is_empty():
        return []
    ids = pl.concat([padded, ids.filter(pl.col("id").is_in(without_zeros(padded["id"].unique()).implode()))])
    admitted = [file.file_id for file in site.files.values() if file.status == "admitted"]
    return dropped_zeros(ids.filter(pl.col("file_id").is_in(admitted)).unique()).rows()
