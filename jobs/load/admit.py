"""The first half of a load: harmonise and gate a site's files, and mark the encounters that they touch as stale."""

from functools import partial

import polars as pl

from ...pipelines.gates.files import Measure, history_measures, judge, own_measures
from ...pipelines.gates.profile import Profile, Share, clock_against_stays, combine
from ...pipelines.harmonise.index import count_fates, reindexed
from ...schemas.errors import LungcastError
from ...schemas.tables.provenance import FATES
from .. import progress
from ..lake.change import Change
from ..lake.held import Held
from ..lake.places import remove_folder
from ..spark import on_executor, run_tasks
from .dictionaries import Dictionaries, answered_differently, store_entries, unchecked
from .encounters import Resolution, resolve
from .erasure import erase
from .index import KEPT, outline, stage_outline
from .intake import set_status
from .parts import Harmoniser, harmonise_part
from .retractions import touched_by_retractions
from .site import Site, SourceFile

_MANY_ROWS = 1000


def out_of_date(site: Site) -> list[SourceFile]:
    """The files to harmonise. One that could not be read has no parts, and waits until it is read again."""
    recipe = site.recipe
    return [
        file for file in site.files.values() if file.live and file.recipe != recipe and (file.parts or not file.recipe)
    ]


def admit(site: Site, completions: dict[str, str] | None = None) -> None:
    """Commit the site's files as they now stand. `completions` pairs a file with the unfinished one that it extends."""
    change = Change(site.run, site.name)
    replayed = [file for file in out_of_date(site) if file.recipe and file.status == "admitted"]
    if replayed:
        remove_folder(site.store.gathered)
    erase(site, change)
    pending = out_of_date(site)
    store_entries(site, pending)
    history = combine(file.profile for file in site.files.values() if file.status == "admitted")
    everything = Dictionaries.of(site, with_held=True)
    judged = pending + answered_differently(site, unchecked(site, held=True), everything)
    spans = _harmonise(site, judged, everything)
    _refuse_harmful_replay(site, replayed)
    candidates = [file for file in judged if file.status == "held"]
    for file in candidates:
        _decide(change, file, _own_measures(site, file))
    revised, respans = _revise(site, change, but=judged)
    spans |= respans
    _gate_clocks_and_units(site, change, candidates, spans, history)
    for old in [old for new, old in (completions or {}).items() if site.files[new].status == "admitted"]:
        set_status(site.files[old], "replaced")
    touched = touched_by_retractions(site)
    staged, disputed = on_executor(site.run, f"{site.name}: encounters", partial(_stage_index, site, spans, touched))
    change.include(staged)
    site.stage_state(change)
    change.commit()
    site.store.sweep(site.files.values())
    _point_out_unused(site, pending)
    if disputed:
        site.run.problems.append(
            f"{site.name}: {disputed:,} more encounters are listed under two patients, and are left out. "
            "rejected_events has their rows."
        )
    site.run.problems += [
        f"{site.name}: {file.file} is held. {file.reason}" for file in candidates + revised if file.status == "held"
    ]


def _point_out_unused(site: Site, files: list[SourceFile]) -> None:
    """Skipped rows pass the gate, so a file of measurements that gives none would otherwise go unnoticed."""
    for file in files:
        unused = file.profile.skipped >= _MANY_ROWS and not file.profile.rows and not file.named("entries")
        if unused and any(source.ignore_unknown and source.matches(file.file) for source in site.mapping.events):
            progress.say(f"{site.name}: no row of {file.file} is mapped. `backfill --dry-run` lists its names.")


def _harmonise(site: Site, files: list[SourceFile], dictionaries: Dictionaries) -> dict[str, Held]:
    """Harmonise the files' parts, and return the spans of the encounters in each file's events."""
    items, spans = [(file.file, part) for file in files for part in file.parts], {}
    how = Harmoniser(site.store, site.run.scratch, site.mapping, site.recipe, dictionaries.paths, dictionaries.edition)
    results = iter(run_tasks(site.run, f"{site.name}: harmonise", partial(harmonise_part, how), items))
    for file in files:
        parts = [next(results) for _ in file.parts]
        file.fault = next((part.fault for part in parts if part.fault), None if parts else file.fault)
        parts = [] if file.fault else parts
        file.edition, file.profile = how.edition, combine(part.profile for part in parts)
        file.harmonised = file.named("entries") * bool(parts) + [name for part in parts for name in part.names]
        if found := [part.spans for part in parts if part.spans is not None]:
            spans[file.file_id] = Held.together(found)
    return spans


def _own_measures(site: Site, file: SourceFile) -> list[Measure]:
    empty = not (file.source_rows or site.mapping.allow_empty)
    return own_measures(file.fault, empty, file.profile, site.run.settings.load.max_rejected_share)


def _refuse_harmful_replay(site: Site, replayed: list[SourceFile]) -> None:
    """A mistake in a mapping must not empty the tables."""
    for file in replayed:
        if not file.parts:
            file.fault = "The mapping does not fit it."
        if (file.fault or not file.released) and (complaints := judge(_own_measures(site, file))[1]):
            raise LungcastError(
                f"Under the changed mapping {file.file} would fail its gate, so the tables stay as they were. "
                f"{' '.join(complaints)} Fix the mapping, or take the file out with `lungcast withdraw`."
            )


def _revise(site: Site, change: Change, but: list[SourceFile]) -> tuple[list[SourceFile], dict[str, Held]]:
    """Harmonise again the admitted files to which the admitted dictionaries now give other answers."""
    dictionaries, left_out = Dictionaries.of(site, with_held=False), {file.file_id for file in but}
    earlier = [file for file in unchecked(site, held=False) if file.file_id not in left_out]
    revised = answered_differently(site, earlier, dictionaries)
    spans = _harmonise(site, revised, dictionaries)
    if dictionaries == Dictionaries.of(site, with_held=True):
        for file in [file for file in revised if not file.released]:
            _decide(change, file, _own_measures(site, file))
    return revised, spans


def _gate_clocks_and_units(
    site: Site, change: Change, candidates: list[SourceFile], spans: dict[str, Held], history: Profile
) -> None:
    clocks = on_executor(site.run, f"{site.name}: check clocks", partial(_clocks, site, spans)) if spans else {}
    for file_id, clock in clocks.items():
        file = site.files[file_id]
        file.profile.clock |= clock
        if file.status == "admitted" and any(file is candidate for candidate in candidates):
            _decide(change, file, history_measures(file.profile, history))


def _clocks(site: Site, spans: dict[str, Held]) -> dict[str, dict[str, Share]]:
    encounters = resolve(site).encounters
    return {file_id: clock_against_stays(found.read(), encounters) for file_id, found in spans.items()}


def _decide(change: Change, file: SourceFile, measures: list[Measure]) -> None:
    verdicts, complaints = judge(measures)
    change.record("file", file.file, verdicts)
    file.status, file.reason = "held" if complaints else "admitted", " ".join(complaints) or None


def _stage_index(site: Site, spans: dict[str, Held], touched: list[Held]) -> tuple[Change, int]:
    """The index with the tables that follow from it, and the number of encounters that are newly in dispute."""
    change, resolution = Change(site.run, site.name), resolve(site)
    kept = [part for file in site.files.values() if file.file_id not in spans for part in file.named("events")]
    before = outline(site, kept)
    index = stage_outline(site, change, before, _reindex(site, before, resolution, spans, touched), kept)
    resolution.stage(site, change, index)
    site.stage_files(change, index, resolution.repeats)
    return change, resolution.newly_disputed(site)


def _reindex(
    site: Site, index: pl.DataFrame, resolution: Resolution, spans: dict[str, Held], touched: list[Held]
) -> pl.DataFrame:
    # Until their shard is published, all of a file's events are waiting.
    counts = [(pl.col("rows") if fate == "waiting" else pl.lit(0)).cast(pl.Int64).alias(fate) for fate in FATES]
    fresh = [
        found.read()
        .group_by("encounter_id", "part")
        .agg(pl.col("rows").sum())
        .select("encounter_id", "part", pl.lit(file_id).alias("file_id"), *counts)
        for file_id, found in spans.items()
        if site.files[file_id].live
    ]
    return reindexed(
        index,
        pl.concat([count_fates(resolution.rows), *fresh]),
        kept_parts=[KEPT],
        changed=pl.concat([resolution.changed(), *(held.read()["encounter_id"] for held in touched)]),
        encounters=resolution.encounters,
        room=site.run.settings.load.shard_events,
        published=resolution.published if site.mapping.linked else None,
    )
