"""Clearing a site's stored parts of forgotten patients, whether the parts are old or have just been sent again."""

from functools import partial

import polars as pl

from ...pipelines.sources.identifiers import encounters_of, names_patient, without
from ...pipelines.sources.layout import sources_in
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ...schemas.tables.provenance import FORGOTTEN
from ..lake.change import Change
from ..lake.interim import scan_interim
from ..lake.places import remove_folder
from ..spark import run_tasks
from .site import Site, SourceFile, Store
from .storing import write_raw


def due_for_erasure(site: Site) -> list[SourceFile]:
    count = site.snapshot.files(FORGOTTEN, site=site.name)["rows"].sum()
    return [file for file in site.files.values() if file.erasures != count]


def erase(site: Site, change: Change) -> None:
    due = due_for_erasure(site)
    if not due:
        return
    forgotten = site.snapshot.read(FORGOTTEN, site=site.name)
    patients, encounters = (set(forgotten.filter(kind=kind)["digest"]) for kind in ("patient_id", "encounter_id"))
    # Events name no patient. A newly seen encounter of a forgotten one may have events in any earlier file.
    if more := find_encounters(site, due, patients, encounters) - encounters:
        # An ICU stay may name only its admission, and have come before it.
        if site.mapping.linked:
            more |= find_encounters(site, list(site.files.values()), patients, encounters | more) - encounters
        change.append(FORGOTTEN, tombstones(site, "encounter_id", more))
        due, encounters = list(site.files.values()), encounters | more
    clear = partial(_cleared, site.store, site.mapping, patients, encounters, site.snapshot.salt)
    items = [(file.file, part) for file in due for part in file.parts]
    results = run_tasks(site.run, f"{site.name}: erase forgotten patients", clear, items)
    if results != [part for _, part in items]:
        remove_folder(site.store.gathered)
    cleared = iter(results)
    for file in due:
        parts = [next(cleared) for _ in file.parts]
        if parts != file.parts:
            file.parts, file.recipe = [] if None in parts else [part for part in parts if part], ""
        file.erasures = len(patients) + len(encounters)


def find_encounters(site: Site, files: list[SourceFile], patients: set[str], encounters: set[str]) -> set[str]:
    with_encounters = [f for f in files if any(s in site.mapping.encounters for s in site.mapping.sources_of(f.file))]
    items = [(file.file, part) for file in with_encounters for part in file.parts]
    find = partial(_encounters_in, site.store, site.mapping, patients, encounters, site.snapshot.salt)
    return set().union(*run_tasks(site.run, f"{site.name}: find forgotten patients", find, items))


def has_patient(site: Site, digest: str) -> bool:
    """An outpatient may have events and nothing else. Those files are far larger, and so are searched last."""
    files = list(site.files.values())
    if find_encounters(site, files, {digest}, set()):
        return True
    search = partial(_names_patient, site.store, site.mapping, digest, site.snapshot.salt)
    items = [(file.file, part) for file in files for part in file.parts]
    return site.mapping.linked and any(run_tasks(site.run, f"{site.name}: search the events", search, items))


def tombstones(site: Site, kind: str, digests: set[str]) -> pl.DataFrame:
    return pl.DataFrame({"digest": sorted(digests), "site": site.name, "kind": kind, "run_id": site.run.run_id})


def _encounters_in(
    store: Store, mapping: Mapping, patients: set[str], encounters: set[str], salt: str, item: tuple[str, str]
) -> set[str]:
    name, part = item
    rows = scan_interim(store.raw(part)).collect()
    try:
        return encounters_of(rows, sources_in(rows, name, mapping), patients, encounters, salt)
    except UnreadableFileError:
        return set()


def _names_patient(store: Store, mapping: Mapping, digest: str, salt: str, item: tuple[str, str]) -> bool:
    name, part = item
    rows = scan_interim(store.raw(part)).collect()
    try:
        return names_patient(rows, sources_in(rows, name, mapping), {digest}, salt)
    except UnreadableFileError:
        return False


def _cleared(
    store: Store, mapping: Mapping, patients: set[str], encounters: set[str], salt: str, item: tuple[str, str]
) -> str | None:
    """The part, or a copy without the rows. None where the mapping cannot tell whose they are, so none may be kept."""
    name, part = item
    rows = scan_interim(store.raw(part)).collect()
    sources = sources_in(rows, name, mapping)
    try:
        kept = without(rows, sources, patients, encounters, salt) if mapping.sources_of(name) else None
    except UnreadableFileError:
        kept = None
    return None if kept is None else part if kept.height == rows.height else write_raw(store, kept)
