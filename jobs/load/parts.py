"""The task that harmonises a stored part."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ...pipelines.gates.profile import Profile, profile_block, spans
from ...pipelines.harmonise.rows import harmonise
from ...pipelines.harmonise.versions import sort_key
from ...pipelines.sources.dictionaries import answers_for
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ..lake.held import Held
from ..lake.interim import scan_interim, write_interim
from ..lake.store import scan_parquet
from .site import Store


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
class Harmonised:
    names: list[str]
    profile: Profile
    spans: Held | None = None
    fault: str | None = None


def harmonise_part(how: Harmoniser, item: tuple[str, str]) -> Harmonised:
    file_name, part = item
    raw = scan_interim(how.store.raw(part)).collect()
    try:
        answers = answers_for(raw, file_name, how.mapping, [scan_parquet(how.entries)] if how.entries else [])
        found = harmonise(raw, file_name, how.mapping, answers)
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
    return Harmonised([f"{part}.{kind}" for kind in written], profile_block(raw, found), events)
