"""The first half of a load: harmonise and gate a site's files, and mark the encounters that they touch as stale."""

import re
from functools import partial

from ...pipelines.gates.files import Measure, history_measures, judge, lost_zeros, own_measures, repeat_measures
from ...pipelines.gates.profile import combine
from ...schemas.errors import LungcastError
from ...schemas.tables.provenance import SOURCE_FILES
from .. import progress
from ..lake.change import Change
from ..lake.held import Held
from ..lake.places import remove_folder
from ..spark import on_executor
from .comparing import compare
from .dictionaries import Dictionaries, answered_differently, store_entries, unchecked
from .erasure import erase
from .index import stage_index
from .intake import set_status
from .parts import harmonise_files
from .retractions import touched_by_retractions
from .site import HARMONISER, Site, SourceFile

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
    change.include(on_executor(site.run, f"{site.name}: encounters", partial(stage_index, site, spans, touched)))
    site.stage_state(change)
    change.commit()
    site.store.sweep(site.files.values())
    _point_out_unused(site, pending)
    _point_out_unread(site, gated + replayed)
    site.run.problems += [f"{site.name}: {file.file} is held. {file.reason}" for file in _newly_held(site, gated)]


def _newly_held(site: Site, files: list[SourceFile]) -> list[SourceFile]:
    """A file that is judged again, and is held for the same reason, is no new problem."""
    held = [file for file in files if file.status == "held"]
    if not held or site.run.command == "forget":
        return []
    before = site.snapshot.scan(SOURCE_FILES, site=site.name).filter(status="held").select("file_id", "reason")
    known = {(file_id, re.sub(r"[\d,]", "", reason or "")) for file_id, reason in before.collect().iter_rows()}
    return [file for file in held if (file.file_id, re.sub(r"[\d,]", "", file.reason or "")) not in known]


def _harmonise_and_gate(
    site: Site, change: Change, pending: list[SourceFile], replayed: list[SourceFile]
) -> tuple[dict[str, Held], list[SourceFile]]:
    """The spans of the files that were harmonised, and the files that were put to the gate."""
    store_entries(site, pending)
    everything = Dictionaries.of(site, with_held=True)
    judged = pending + answered_differently(site, unchecked(site, held=True), everything)
    # What an earlier release admitted stays admitted under stricter rules, as long as it can be read.
    remapped = [file for file in replayed if file.harmoniser == HARMONISER]
    spans = harmonise_files(site, judged, everything)
    _refuse_harmful_replay(site, remapped)
    candidates = [file for file in judged if file.status == "held" or file.fault]
    for file in candidates:
        _decide(change, file, _own_measures(site, file))
    revised, further = _revise(site, change, but=judged)
    _gate_against_site(site, change, candidates, spans | further)
    return spans | further, candidates + revised


def _point_out_unused(site: Site, files: list[SourceFile]) -> None:
    """Skipped rows pass the gate, so a file of measurements that gives none would otherwise go unnoticed."""
    for file in files:
        unused = file.skipped >= _MANY_ROWS and not file.rows and not file.named("entries")
        if unused and any(source.ignore_unknown and source.matches(file.file) for source in site.mapping.events):
            progress.say(f"{site.name}: no row of {file.file} is mapped. `backfill --dry-run` lists its names.")


def _point_out_unread(site: Site, files: list[SourceFile]) -> None:
    for file in files:
        if file.status == "admitted" and file.named("encounters") and (unread := file.profile().unread):
            fields = ", ".join(f"{name} ({count:,})" for name, count in sorted(unread.items()))
            site.run.problems.append(
                f"{site.name}: in {file.file}, some values of {fields} are not understood, and are null. Translate "
                "them under [values] in the mapping, or correct the file."
            )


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
    spans = harmonise_files(site, revised, dictionaries)
    # A file that failed for want of a held one's entries would pass again as soon as it was held itself.
    if dictionaries == Dictionaries.of(site, with_held=True):
        for file in [file for file in revised if not file.released]:
            _decide(change, file, _own_measures(site, file))
    return revised, spans


def _gate_against_site(site: Site, change: Change, candidates: list[SourceFile], spans: dict[str, Held]) -> None:
    """Hold the candidates that do not fit the site's stays and earlier files."""
    new = {file.file_id: file for file in candidates if file.status == "admitted"}
    if not spans and not new:
        return
    earlier = (file for file in site.files.values() if file.status == "admitted" and file.file_id not in new)
    history = combine(file.profile() for file in earlier)
    found = on_executor(
        site.run, f"{site.name}: check clocks and ids", partial(compare, site, spans, list(new), history)
    )
    for file_id, clock in found.clocks.items():
        profile = site.files[file_id].profile()
        profile.clock |= clock
        site.files[file_id].set_profile(profile)
    has_zeros = {file_id: site.files[whole].file for file_id, whole in found.dropped_zeros}
    for file_id, file in new.items():
        repeats = repeat_measures(found.shifts.get(file_id), has_zeros.pop(file_id, None))
        _decide(change, file, history_measures(file.profile(), history) + repeats)
    site.run.problems += [
        f"{site.name}: `withdraw` {site.files[file_id].file}. Its {lost_zeros(whole)}"
        for file_id, whole in has_zeros.items()
        if not site.files[file_id].released
    ]


def _decide(change: Change, file: SourceFile, measures: list[Measure]) -> None:
    verdicts, complaints = judge(measures)
    change.record("file", file.file, verdicts)
    file.status, file.reason = "held" if complaints else "admitted", " ".join(complaints) or None
