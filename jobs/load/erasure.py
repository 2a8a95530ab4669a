"""Clearing a site's stored parts of forgotten patients, whether the parts are old or have just been sent again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import polars as pl

from ...pipelines.harmonise.patients import BETWEEN_IDS, FORMER_IDS
from ...pipelines.sources.identifiers import keyed_hash
from ...pipelines.sources.layout import sources_in
from ...pipelines.sources.traces import Forgotten, encounters_of, merges_in, without
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ...schemas.sources import Source
from ...schemas.tables.clinical import ENCOUNTERS
from ...schemas.tables.provenance import FORGOTTEN
from ..lake.change import Change
from ..lake.interim import scan_interim
from ..lake.places import remove_folder
from ..lake.run import Run
from ..lake.store import scan_files
from ..spark import run_tasks
from .site import Site, SourceFile, Store
from .storing import write_raw

Result = TypeVar("Result")


@dataclass(frozen=True)
class _Eraser:
    """What every task that searches a site's parts needs to know. `published` are the files of its encounters."""

    store: Store
    mapping: Mapping
    gone: Forgotten
    published: list[str]

    def known_ids(self) -> pl.Series:
        ids = scan_files(ENCOUNTERS, self.published).select("encounter_id", "admission_id", "patient_id").collect()
        return pl.concat(ids.get_columns()).drop_nulls()


def due_for_erasure(site: Site) -> list[SourceFile]:
    count = site.snapshot.files(FORGOTTEN, site=site.name)["rows"].sum()
    return [file for file in site.files.values() if file.erasures != count]


def forgotten_at(site: Site) -> Forgotten:
    rows = site.snapshot.read(FORGOTTEN, site=site.name)
    patients, encounters = (frozenset(rows.filter(kind=kind)["digest"]) for kind in ("patient_id", "encounter_id"))
    return Forgotten(patients, encounters, site.snapshot.salt, site.pseudonym_key())


def erase(site: Site, change: Change) -> None:
    due = due_for_erasure(site)
    if not due:
        return
    before = forgotten_at(site)
    gone = _with_further_ids(site, due, before)
    # Events name no patient. A newly seen encounter of a forgotten one may have events in any earlier file.
    if gone != before:
        change.append(FORGOTTEN, tombstones(site.run, site.name, "patient_id", gone.patients - before.patients))
        change.append(FORGOTTEN, tombstones(site.run, site.name, "encounter_id", gone.encounters - before.encounters))
        due = list(site.files.values())
    results = _in_parts(site, "erase forgotten patients", due, gone, _cleared)
    if results != [part for file in due for part in file.parts]:
        remove_folder(site.store.gathered)
    cleared = iter(results)
    for file in due:
        parts = [next(cleared) for _ in file.parts]
        if parts != file.parts:
            # Where the mapping cannot tell whose the rows of a part are, none may be kept.
            file.parts, file.recipe = [] if None in parts else [part for part in parts if part], ""
        file.erasures = len(gone.patients) + len(gone.encounters)


def merged_with(site: Site, digest: str) -> set[str]:
    """The hashes of all ids of a published patient who has this one. Merges that were undone do not count."""
    rows = site.snapshot.scan(ENCOUNTERS, site=site.name).select("patient_id", FORMER_IDS).unique().collect()
    people = ([patient, *(former.split(BETWEEN_IDS) if former else [])] for patient, former in rows.iter_rows())
    hashed = ({keyed_hash(site.snapshot.salt, text) for text in ids} for ids in people)
    return set().union(*(digests for digests in hashed if digest in digests))


def has_patient(site: Site, digest: str) -> bool:
    """An outpatient may have events and nothing else, and anyone may be in malformed rows alone."""
    gone = replace(forgotten_at(site), patients=frozenset({digest}), encounters=frozenset())
    return any(_in_parts(site, "search the files", list(site.files.values()), gone, _has_any))


def tombstones(run: Run, site: str, kind: str, digests: set[str] | frozenset[str]) -> pl.DataFrame:
    rows = pl.DataFrame({"digest": sorted(digests)}, {"digest": pl.String})
    return rows.with_columns(site=pl.lit(site), kind=pl.lit(kind), run_id=pl.lit(run.run_id))


def _with_further_ids(site: Site, due: list[SourceFile], gone: Forgotten) -> Forgotten:
    """Add the ids that new files merge with a forgotten patient's, and the encounters of them all."""
    new = [file for file in _of_encounters(site, due) if file.live and not file.recipe]
    pairs = [pair for found in _in_parts(site, "find merges", new, gone, _merges) for pair in found or []]
    patients = set(gone.patients)
    while joining := [pair for pair in pairs if len(pair & patients) == 1]:
        patients.update(*joining)
    if patients != gone.patients:
        gone, due = replace(gone, patients=frozenset(patients)), list(site.files.values())
    found = _with_encounters(site, due, gone)
    # An ICU stay may name only its admission, and have come before it.
    return _with_encounters(site, list(site.files.values()), found) if found != gone and site.mapping.linked else found


def _with_encounters(site: Site, files: list[SourceFile], gone: Forgotten) -> Forgotten:
    found = _in_parts(site, "find forgotten patients", _of_encounters(site, files), gone, _encounters)
    return replace(gone, encounters=gone.encounters.union(*filter(None, found)))


def _of_encounters(site: Site, files: list[SourceFile]) -> list[SourceFile]:
    return [file for file in files if any(s in site.mapping.encounters for s in site.mapping.sources_of(file.file))]


Search = Callable[[_Eraser, str, pl.DataFrame, Sequence[Source]], Result]


def _in_parts(
    site: Site, title: str, files: list[SourceFile], gone: Forgotten, search: Search[Result]
) -> list[Result | None]:
    """What the search gives for each part of the files, or None for a part that the mapping does not fit."""
    eraser = _Eraser(site.store, site.mapping, gone, site.snapshot.files(ENCOUNTERS, site=site.name)["path"].to_list())
    items = [(file.file, part) for file in files for part in file.parts]
    return run_tasks(site.run, f"{site.name}: {title}", partial(_in_part, eraser, search), items)


def _in_part(eraser: _Eraser, search: Search[Result], item: tuple[str, str]) -> Result | None:
    name, part = item
    if not eraser.mapping.sources_of(name):
        return None
    rows = scan_interim(eraser.store.raw(part)).collect()
    try:
        return search(eraser, part, rows, sources_in(rows, name, eraser.mapping))
    except UnreadableFileError:
        return None


def _merges(eraser: _Eraser, _part: str, rows: pl.DataFrame, sources: Sequence[Source]) -> list[set[str]]:
    return merges_in(rows, sources, eraser.gone.salt)


def _encounters(eraser: _Eraser, _part: str, rows: pl.DataFrame, sources: Sequence[Source]) -> set[str]:
    return encounters_of(rows, sources, eraser.gone)


def _has_any(eraser: _Eraser, _part: str, rows: pl.DataFrame, sources: Sequence[Source]) -> bool:
    return bool(sources) and not without(rows, sources, eraser.mapping, eraser.gone, eraser.known_ids).equals(rows)


def _cleared(eraser: _Eraser, part: str, rows: pl.DataFrame, sources: Sequence[Source]) -> str:
    """The part, or a copy without the forgotten."""
    kept = without(rows, sources, eraser.mapping, eraser.gone, eraser.known_ids)
    return part if kept.equals(rows) else write_raw(eraser.store, kept)
