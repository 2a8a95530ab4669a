"""Harmonising the stored parts of files, with a task for each."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path

import polars as pl

from ...pipelines.gates.profile import Profile, combine, profile_block, spans
from ...pipelines.harmonise.dates import DateEvidence, DateOrderNeededError, settle_date_order
from ...pipelines.harmonise.rows import dates_in, harmonise
from ...pipelines.harmonise.succession import sort_key
from ...pipelines.sources.dictionaries import answers_for
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ..lake.held import Held
from ..lake.interim import scan_interim, write_interim
from ..lake.store import scan_parquet
from ..spark import run_tasks
from .dictionaries import Dictionaries
from .site import HARMONISER, Site, SourceFile, Store


@dataclass(frozen=True)
class Harmoniser:
    """What every task that harmonises a site's parts needs to know. `entries` are the paths of its dictionaries."""

    store: Store
    scratch: Path
    mapping: Mapping
    recipe: str
    entries: list[str]
    edition: str


@dataclass(frozen=True)
class RawPart:
    """A stored part, with its file's name, when that was first seen, and the order of its dates if that is settled."""

    name: str
    file: str
    seen: datetime
    date_order: str | None = None


@dataclass(frozen=True)
class Harmonised:
    """A part with `dates` has not been harmonised, since those wait for the evidence of its whole file."""

    names: list[str]
    profile: Profile
    spans: Held | None = None
    fault: str | None = None
    dates: DateEvidence | None = None


def harmonise_files(site: Site, files: list[SourceFile], dictionaries: Dictionaries) -> dict[str, Held]:
    """Harmonise the files' parts, and return the spans of the encounters in each file's events."""
    how = Harmoniser(site.store, site.run.scratch, site.mapping, site.recipe, dictionaries.paths, dictionaries.edition)
    items = {file.file_id: [RawPart(part, file.file, file.loaded_time) for part in file.parts] for file in files}
    results, spans = _run(site, how, [item for parts in items.values() for item in parts]), {}
    results |= _run(site, how, [item for parts in items.values() for item in _with_date_order(parts, results)])
    for file in files:
        parts = [results[part] for part in file.parts]
        file.fault = next((part.fault for part in parts if part.fault), None if parts else file.fault)
        parts = [] if file.fault else parts
        file.edition, file.harmoniser = how.edition, HARMONISER
        file.set_profile(combine(part.profile for part in parts))
        file.harmonised = file.named("entries") * bool(parts) + [name for part in parts for name in part.names]
        if found := [part.spans for part in parts if part.spans is not None]:
            spans[file.file_id] = Held.together(found)
    return spans


def _run(site: Site, how: Harmoniser, items: list[RawPart]) -> dict[str, Harmonised]:
    results = run_tasks(site.run, f"{site.name}: harmonise", partial(_harmonise_part, how), items)
    return {item.name: result for item, result in zip(items, results, strict=True)}


def _with_date_order(parts: list[RawPart], results: dict[str, Harmonised]) -> list[RawPart]:
    """Those of one file's parts that wait for its date order. If it cannot be settled, their result is that fault."""
    waiting = {part: dates for part in parts if (dates := results[part.name].dates)}
    try:
        order = settle_date_order(list(waiting.values())) if waiting else None
    except UnreadableFileError as error:
        results.update({part.name: Harmonised([], Profile(), fault=str(error)) for part in waiting})
        return []
    return [replace(part, date_order=order) for part in waiting]


def _harmonise_part(how: Harmoniser, item: RawPart) -> Harmonised:
    file_name, part = item.file, item.name
    mapping = how.mapping.model_copy(update={"date_order": item.date_order or how.mapping.date_order})
    raw = scan_interim(how.store.raw(part)).collect()
    try:
        answers = answers_for(raw, file_name, mapping, [scan_parquet(how.entries)] if how.entries else [])
        try:
            found = harmonise(raw, file_name, mapping, answers)
        except DateOrderNeededError:
            return Harmonised([], Profile(), dates=dates_in(raw, file_name, mapping, answers))
    except UnreadableFileError as error:
        return Harmonised([], Profile(), fault=str(error))
    written = {kind: rows[sort_key(rows["encounter_id"]).arg_sort()] for kind, rows in found.items()}
    if answers.height:
        # Under a new name, so that what is committed stays whole until this replaces it.
        part, written = f"{part}.{how.edition}", written | {"answers": answers}
    for kind, rows in written.items():
        write_interim(how.store.harmonised(f"{part}.{kind}", how.recipe), rows, by_range=True)
    events = None
    if "events" in found:
        events = Held.of(how.scratch, spans(found["events"]).with_columns(part=pl.lit(f"{part}.events")))
    return Harmonised([f"{part}.{kind}" for kind in written], profile_block(raw, found, mapping, item.seen), events)
