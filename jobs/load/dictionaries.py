"""Keeping a site's dictionaries, and finding the files to which they now give other answers.

Beside each harmonised part that looked something up are the questions that it asked, with the answers that it got.
"""

from dataclasses import dataclass
from functools import partial

import polars as pl

from ...pipelines.fingerprint import fingerprint
from ...pipelines.sources.dictionaries import QUESTION, answered, entries_in
from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ..lake.interim import scan_interim, write_interim
from ..lake.store import scan_parquet
from ..spark import on_executor, run_tasks
from .site import Site, SourceFile, Store


@dataclass(frozen=True)
class Dictionaries:
    """The `paths` of some of a site's entries, in file order."""

    paths: list[str]
    edition: str

    @classmethod
    def of(cls, site: Site, *, with_held: bool) -> "Dictionaries":
        """A file is judged with the entries of held files, its own among them, and is published without those.

        So no verdict depends on another, and nothing that a held file says reaches the tables.
        """
        files = [file for file in site.files.values() if with_held or file.status == "admitted"]
        files.sort(key=lambda file: file.order)
        stored = [(part, file.recipe) for file in files for part in file.named("entries")]
        return cls([str(site.store.harmonised(*entry)) for entry in stored], fingerprint(stored))


def store_entries(site: Site, files: list[SourceFile]) -> None:
    """Start the files afresh under the site's recipe, with the entries that they give."""
    givers = [file for file in files if any(source.matches(file.file) for source in site.mapping.dictionaries)]
    items = [(file, part) for file in givers for part in file.parts]
    task = partial(_store, site.store, site.mapping, site.recipe)
    stored = run_tasks(site.run, f"{site.name}: dictionaries", task, [(file.file, part) for file, part in items])
    recipe = site.recipe
    for file in files:
        file.recipe, file.harmonised = recipe, []
    for (file, _), names in zip(items, stored, strict=True):
        file.harmonised += names


def _store(store: Store, mapping: Mapping, recipe: str, item: tuple[str, str]) -> list[str]:
    name, part = item
    try:
        entries = entries_in(scan_interim(store.raw(part)).collect(), name, mapping)
    except UnreadableFileError:
        # Harmonising the part meets the same fault, and reports it.
        return []
    if entries.is_empty():
        return []
    write_interim(store.harmonised(f"{part}.entries", recipe), entries, by_range=True)
    return [f"{part}.entries"]


def unchecked(site: Site, *, held: bool) -> list[SourceFile]:
    """The held files, or the admitted ones, whose answers came from another edition of the dictionaries."""
    edition = Dictionaries.of(site, with_held=held).edition
    files = [file for file in site.files.values() if (file.status == "held") == held]
    return [file for file in files if file.edition != edition and file.named("answers")]


def answered_differently(site: Site, files: list[SourceFile], dictionaries: Dictionaries) -> list[SourceFile]:
    """Of `unchecked` files, the ones to harmonise again. The others are marked as checked."""
    if not files:
        return []
    paths = {
        file.file_id: [str(site.store.harmonised(p, file.recipe)) for p in file.named("answers")] for file in files
    }
    differing = on_executor(site.run, f"{site.name}: check look-ups", partial(_differing, paths, dictionaries.paths))
    for file in files:
        file.edition = dictionaries.edition
    return [site.files[file_id] for file_id in differing]


def _differing(answers: dict[str, list[str]], entries: list[str]) -> list[str]:
    then = pl.concat(scan_parquet(paths).with_columns(file_id=pl.lit(file_id)) for file_id, paths in answers.items())
    then = then.unique().collect()
    now = answered(then.select(QUESTION), [scan_parquet(entries)] if entries else [])
    return then.filter(then["value"].ne_missing(now["value"]))["file_id"].unique().sort().to_list()
