"""Clearing a site's stored parts of forgotten patients, whether the parts are old or have just been sent again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import polars as pl

from ...pipelines.harmonise.patients import BETWEEN_IDS, FORMER_IDS
from ...pipelines.sources.dictionaries import entries_in, values_of
from ...pipelines.sources.identifiers import keyed_hash
from ...pipelines.sources.layout import sources_in
from ...pipelines.sources.owners import Owners, id_dictionaries, padded_width
from ...pipelines.sources.traces import Forgotten, encounters_of, keys_of, merges_in, without
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ...schemas.sources import Source
from ...schemas.tables.clinical import ENCOUNTERS
from ...schemas.tables.provenance import FORGOTTEN
from ..lake.change import Change
from ..lake.interim import scan_interim, write_interim
from ..lake.places import remove_folder
from ..lake.run import Run
from ..lake.store import scan_files, scan_parquet
from ..spark import on_executor, run_tasks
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
    entries: tuple[str, ...] = ()
    """The files of the dictionaries that lead to ids. A later one overrules an earlier."""
    widths: tuple[tuple[str, int], ...] = ()

    @property
    def owners(self) -> Owners:
        return Owners(partial(values_of, [scan_parquet(self.entries)] if self.entries else []), dict(self.widths))

    def others(self, rows: pl.DataFrame, sources: Sequence[Source]) -> pl.DataFrame:
        return without(rows, sources, self.mapping, self.gone, self.known_ids, self.owners)

    def others_stays(self) -> set[str]:
        """The hashes of the ids of other patients' published stays, which an earlier file may have misassigned."""
        stays = scan_files(ENCOUNTERS, self.published).select("encounter_id", "admission_id", "patient_id").collect()
        stays = stays.filter(~self.gone.among(stays["patient_id"], self.gone.patients))
        return {keyed_hash(self.gone.salt, text) for text in {*stays["encounter_id"], *stays["admission_id"]}}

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
    eraser = _with_further_ids(site, due, _eraser(site, before))
    gone = eraser.gone
    # Events name no patient. A newly seen encounter of a forgotten one may have events in any earlier file.
    if gone != before:
        change.append(FORGOTTEN, tombstones(site.run, site.name, "patient_id", gone.patients - before.patients))
        change.append(FORGOTTEN, tombstones(site.run, site.name, "encounter_id", gone.encounters - before.encounters))
        due = list(site.files.values())
    results = _in_parts(site, "erase forgotten patients", due, eraser, _cleared)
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
    return any(_in_parts(site, "search the files", list(site.files.values()), _eraser(site, gone), _has_any))


def tombstones(run: Run, site: str, kind: str, digests: set[str] | frozenset[str]) -> pl.DataFrame:
    rows = pl.DataFrame({"digest": sorted(digests)}, {"digest": pl.String})
    return rows.with_columns(site=pl.lit(site), kind=pl.lit(kind), run_id=pl.lit(run.run_id))


def _eraser(site: Site, gone: Forgotten) -> _Eraser:
    published = site.snapshot.files(ENCOUNTERS, site=site.name)["path"].to_list()
    eraser = _Eraser(site.store, site.mapping, gone, published)
    widths = on_executor(site.run, f"{site.name}: measure ids", partial(_widths, published))
    return replace(eraser, widths=widths, entries=_entries(site, eraser))


def _widths(published: list[str]) -> tuple[tuple[str, int], ...]:
    rows = scan_files(ENCOUNTERS, published).select("encounter_id", "admission_id", "patient_id").collect()
    # An event may name its stay or its admission.
    stays = padded_width(pl.concat([rows["encounter_id"], rows["admission_id"]]))
    widths = {"encounter_id": stays, "admission_id": stays, "patient_id": padded_width(rows["patient_id"])}
    return tuple((name, width) for name, width in widths.items() if width)


def _entries(site: Site, eraser: _Eraser) -> tuple[str, ...]:
    """Files that are new, or out of use, have no stored entries. Theirs are written here, and swept after the load."""
    files, recipe = _of_dictionaries(site, list(site.files.values())), site.recipe
    files.sort(key=lambda file: (file.status == "admitted" or (file.live and not file.recipe), file.order))
    lacking = [file for file in files if file.recipe != recipe]
    names = {part: file.file for file in lacking for part in file.parts}
    written = iter(_in_parts(site, "read dictionaries", lacking, eraser, partial(_write_entries, names)))
    paths = []
    for file in files:
        if file.recipe == recipe:
            paths += [str(site.store.harmonised(part, recipe)) for part in file.named("entries")]
        else:
            paths += [next(written) for _ in file.parts]
    return tuple(filter(None, paths))


def _with_further_ids(site: Site, due: list[SourceFile], eraser: _Eraser) -> _Eraser:
    """Add the ids that new files merge with a forgotten patient's, and the encounters and keys of them all."""
    everything, gone = list(site.files.values()), eraser.gone
    new = [file for file in _of_encounters(site, due) if file.live and not file.recipe]
    pairs = [pair for found in _in_parts(site, "find merges", new, eraser, _merges) for pair in found or []]
    patients = set(gone.patients)
    while joining := [pair for pair in pairs if len(pair & patients) == 1]:
        patients.update(*joining)
    if patients != gone.patients:
        eraser, due = replace(eraser, gone=replace(gone, patients=frozenset(patients))), everything
    # An ICU stay may name only its admission, and an entry only the next key, and either may have come first.
    while (found := _with_encounters(site, due, eraser)) != eraser and (site.mapping.linked or eraser.entries):
        eraser, due = found, everything
    return found


def _with_encounters(site: Site, files: list[SourceFile], eraser: _Eraser) -> _Eraser:
    files = list({file.file_id: file for file in _of_encounters(site, files) + _of_dictionaries(site, files)}.values())
    found = _in_parts(site, "find forgotten patients", files, eraser, _encounters)
    return replace(eraser, gone=replace(eraser.gone, encounters=eraser.gone.encounters.union(*filter(None, found))))


def _of_dictionaries(site: Site, files: list[SourceFile]) -> list[SourceFile]:
    names = id_dictionaries(site.mapping)
    sources = [source for source in site.mapping.dictionaries if source.name in names]
    return [file for file in files if any(source.matches(file.file) for source in sources)]


def _of_encounters(site: Site, files: list[SourceFile]) -> list[SourceFile]:
    return [file for file in files if any(s in site.mapping.encounters for s in site.mapping.sources_of(file.file))]


Search = Callable[[_Eraser, str, pl.DataFrame, Sequence[Source]], Result]


def _in_parts(
    site: Site, title: str, files: list[SourceFile], eraser: _Eraser, search: Search[Result]
) -> list[Result | None]:
    """What the search gives for each part of the files, or None for a part that the mapping does not fit."""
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


def _write_entries(
    names: dict[str, str], eraser: _Eraser, part: str, rows: pl.DataFrame, _sources: Sequence[Source]
) -> str:
    path = eraser.store.harmonised(f"{part}.entries", "erasure")
    write_interim(path, entries_in(rows, names[part], eraser.mapping), by_range=True)
    return str(path)


def _merges(eraser: _Eraser, _part: str, rows: pl.DataFrame, sources: Sequence[Source]) -> list[set[str]]:
    return merges_in(rows, sources, eraser.gone.salt, eraser.owners)


def _encounters(eraser: _Eraser, _part: str, rows: pl.DataFrame, sources: Sequence[Source]) -> set[str]:
    gone, owners = eraser.gone, eraser.owners
    listed = encounters_of(rows, sources, gone, owners)
    return (listed and listed - eraser.others_stays()) | keys_of(rows, sources, eraser.mapping, gone, owners)


def _has_any(eraser: _Eraser, _part: str, rows: pl.DataFrame, sources: Sequence[Source]) -> bool:
    return bool(sources) and not eraser.others(rows, sources).equals(rows)


def _cleared(eraser: _Eraser, part: str, rows: pl.DataFrame, sources: Sequence[Source]) -> str:
    """The part, or a copy without the forgotten."""
    kept = eraser.others(rows, sources)
    return part if kept.equals(rows) else write_raw(eraser.store, kept)
