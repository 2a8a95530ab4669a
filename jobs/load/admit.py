"""The first half of a load: harmonise and gate a site's files, and mark the encounters that they touch as stale."""

from functools import partial

from ...pipelines.gates.files import Measure, history_measures, judge, own_measures
from ...pipelines.gates.profile import Share, clock_against_stays, combine
from ...schemas.errors import LungcastError
from .. import progress
from ..lake.change import Change
from ..lake.held import Held
from ..lake.places import remove_folder
from ..spark import on_executor, run_tasks
from .dictionaries import Dictionaries, answered_differently, store_entries, unchecked
from .encounters import resolve
from .erasure import erase
from .index import stage_index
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
    spans, gated = _harmonise_and_gate(site, change, pending, replayed)
    for old in [old for new, old in (completions or {}).items() if site.files[new].status == "admitted"]:
        set_status(site.files[old], "replaced")
    touched = touched_by_retractions(site)
    staged, disputed = on_executor(site.run, f"{site.name}: encounters", partial(stage_index, site, spans, touched))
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
    site.run.problems += [f"{site.name}: {file.file} is held. {file.reason}" for file in gated if file.status == "held"]


def _harmonise_and_gate(
    site: Site, change: Change, pending: list[SourceFile], replayed: list[SourceFile]
) -> tuple[dict[str, Held], list[SourceFile]]:
    """The spans of the files that were harmonised, and the files that were put to the gate."""
    store_entries(site, pending)
    everything = Dictionaries.of(site, with_held=True)
    judged = pending + answered_differently(site, unchecked(site, held=True), everything)
    spans = _harmonise(site, judged, everything)
    _refuse_harmful_replay(site, replayed)
    candidates = [file for file in judged if file.status == "held"]
    for file in candidates:
        _decide(change, file, _own_measures(site, file))
    revised, further = _revise(site, change, but=judged)
    _gate_clocks_and_units(site, change, candidates, spans | further)
    return spans | further, candidates + revised


def _point_out_unused(site: Site, files: list[SourceFile]) -> None:
    """Skipped rows pass the gate, so a file of measurements that gives none would otherwise go unnoticed."""
    for file in files:
        unused = file.skipped >= _MANY_ROWS and not file.rows and not file.named("entries")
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
        file.edition = how.edition
        file.set_profile(combine(part.profile for part in parts))
        file.harmonised = file.named("entries") * bool(parts) + [name for part in parts for name in part.names]
        if found := [part.spans for part in parts if part.spans is not None]:
            spans[file.file_id] = Held.together(found)
    return spans


def _own_measures(site: Site, file: SourceFile) -> list[Measure]:
    empty = not (file.source_rows or site.mapping.allow_empty)
    return own_measures(file.fault, empty, file.profile(), site.run.settings.load.max_rejected_share)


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
    # A file that failed for want of a held one's entries would pass again as soon as it was held itself.
    if dictionaries == Dictionaries.of(site, with_held=True):
        for file in [file for file in revised if not file.released]:
            _decide(change, file, _own_measures(site, file))
    return revised, spans


def _gate_clocks_and_units(site: Site, change: Change, candidates: list[SourceFile], spans: dict[str, Held]) -> None:
    """Hold the candidates that differ from the site's earlier files."""
    if not spans:
        return
    new = {file.file_id for file in candidates}
    history = combine(f.profile() for f in site.files.values() if f.status == "admitted" and f.file_id not in new)
    for file_id, clock in on_executor(site.run, f"{site.name}: check clocks", partial(_clocks, site, spans)).items():
        file = site.files[file_id]
        profile = file.profile()
        profile.clock |= clock
        file.set_profile(profile)
        if file.status == "admitted" and file_id in new:
            _decide(change, file, history_measures(profile, history))


def _clocks(site: Site, spans: dict[str, Held]) -> dict[str, dict[str, Share]]:
    encounters = resolve(site).encounters
    return {file_id: clock_against_stays(found.read(), encounters) for file_id, found in spans.items()}


def _decide(change: Change, file: SourceFile, measures: list[Measure]) -> None:
    verdicts, complaints = judge(measures)
    change.record("file", file.file, verdicts)
    file.status, file.reason = "held" if complaints else "admitted", " ".join(complaints) or None
