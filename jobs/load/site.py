"""A site as the loader sees it: its settings and mapping, its stored files, and its state in the lake.

Under <lake>/files/<site>/, each source file is kept as *parts*: its rows as they came, and beside each the same rows
harmonised. Everything published is a function of the parts of the admitted files, which is why a night equals a
rebuild, and why a changed mapping needs no source file.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import polars as pl
from pydantic import BaseModel, Field

from ...pipelines.fingerprint import fingerprint
from ...pipelines.gates.profile import Profile
from ...pipelines.harmonise.misdated import WIDEST_OFFSET
from ...pipelines.sources.identifiers import keyed_hash
from ...pipelines.sources.order import Delivery
from ...schemas.concepts import DICTIONARY_TEXT
from ...schemas.errors import LungcastError
from ...schemas.locations import place
from ...schemas.mapping import Mapping, read_mapping
from ...schemas.settings import Settings
from ...schemas.settings.loading import SiteSettings
from ...schemas.tables.provenance import FATES, SITES, SOURCE_FILES
from ..lake.change import Change
from ..lake.journal import committing
from ..lake.run import Run
from ..lake.store import Lake, Snapshot

# Raise this when harmonising changes its results, so that every lake replays its stored rows.
HARMONISER = 3

Period = tuple[date, date]
Status = Literal["admitted", "held", "withdrawn", "replaced"]


class SourceFile(BaseModel):
    file: str
    file_id: str
    status: Status = "held"
    reason: str | None = None
    released: bool = False
    loaded_time: datetime
    changed_time: datetime
    run_id: str
    delivery: Delivery
    zone_assumed: bool = False
    """It was loaded when times without an offset were taken for UTC."""
    sightings: dict[str, str] = Field(default_factory=dict)
    """The names under which this content is now in the site's folder, each with its size and times."""
    size: int = 0
    ends_mid_line: bool = False
    source_rows: int = 0
    fault: str | None = None
    """Why it cannot be read, if it cannot."""
    parts: list[str] = Field(default_factory=list)
    harmonised: list[str] = Field(default_factory=list)
    """What was made of its parts. Each name starts with the part's and ends in what it holds, such as `events`."""
    recipe: str = ""
    """The mapping and dictionary that harmonised them."""
    harmoniser: int = 0
    """The version of the rules that did."""
    edition: str = ""
    """The state of the dictionary files that its look-ups were last checked against."""
    erasures: int = 0
    """How many forgotten ids its parts have been cleared of."""
    periods: list[Period] | None = None
    """The admission dates that have been asked for, where a backfill named some."""
    rows: int = 0
    skipped: int = 0
    profile_json: str = "{}"
    """Left as text, since every step of a load handles all the site's files, and few need their profiles."""

    def profile(self) -> Profile:
        return Profile.model_validate_json(self.profile_json)

    def set_profile(self, profile: Profile) -> None:
        self.rows, self.skipped, self.profile_json = profile.rows, profile.skipped, profile.model_dump_json()

    @property
    def live(self) -> bool:
        return self.status in ("admitted", "held")

    @property
    def order(self) -> str:
        return self.delivery.order

    @property
    def seen_time(self) -> datetime:
        """Where the future begins for its rows. Those that were published under a wrong zone are not thrown out."""
        return self.loaded_time + WIDEST_OFFSET * self.zone_assumed

    def named(self, kind: str) -> list[str]:
        return [name for name in self.harmonised if name.endswith(kind)]


@dataclass(frozen=True)
class Store:
    """The folder of a site's parts."""

    folder: Path

    @classmethod
    def of(cls, lake: Lake, site: str) -> "Store":
        return cls(lake.root / "files" / f"site={quote(site, safe='')}")

    @property
    def gathered(self) -> Path:
        """The folder for copies of rows from many parts."""
        return self.folder.parent / "gathered" / self.folder.name

    def raw(self, part: str) -> Path:
        return self.folder / f"{part.partition('.')[0]}.parquet"

    def harmonised(self, part: str, recipe: str) -> Path:
        return self.folder / f"{part}.{recipe}.parquet"

    def sweep(self, files: Iterable[SourceFile]) -> None:
        """Delete what these files, which must be all that are committed, do not use. Hold the site's lock."""
        wanted = {
            path
            for file in files
            for path in (*map(self.raw, file.parts), *(self.harmonised(part, file.recipe) for part in file.harmonised))
        }
        for path in set(self.folder.glob("*")) - wanted:
            path.unlink()


@dataclass
class Site:
    run: Run
    name: str
    settings: SiteSettings
    snapshot: Snapshot
    mapping: Mapping
    files: dict[str, SourceFile]
    complete_through: datetime | None
    derived_with: str
    key_check: str | None

    @property
    def store(self) -> Store:
        return Store.of(self.run.lake, self.name)

    @property
    def folder(self) -> Path:
        """Where its files arrive."""
        return place(self.settings.path)

    @property
    def max_stay(self) -> timedelta:
        return timedelta(days=self.run.settings.load.max_stay_days)

    @property
    def recipe(self) -> str:
        return fingerprint(self.mapping.model_dump_json(), DICTIONARY_TEXT, self.max_stay, HARMONISER)

    def pseudonym_key(self) -> str | None:
        """The key, if the site has one. Another key, or none, would make strangers of the site's own patients."""
        key = os.environ.get("LUNGCAST_PSEUDONYM_KEY") if self.settings.pseudonyms else None
        if self.settings.pseudonyms and len(key or "") < 16:
            raise LungcastError(
                "The site uses pseudonyms. Set LUNGCAST_PSEUDONYM_KEY to a secret of 16 or more characters."
            )
        check = key and keyed_hash(key, self.snapshot.salt)
        if self.files and check != self.key_check:
            raise LungcastError(
                "The site was loaded with another pseudonym key or setting. Restore it, or load into a new site."
            )
        self.key_check = check
        return key

    def stage_state(self, change: Change) -> None:
        row = {
            "site": self.name,
            "complete_through": self.complete_through,
            "mapping": self.mapping.model_dump_json(),
            "derived_with": self.derived_with,
            "key_check": self.key_check,
            "run_id": self.run.run_id,
        }
        change.replace(SITES, pl.DataFrame([row], SITES.schema), site=self.name)

    def stage_files(self, change: Change, index: pl.LazyFrame, repeats: pl.DataFrame) -> None:
        """Stage `source_files`, with the fates of each file's rows summed from the index and the `repeats`."""
        sums = pl.concat([index, repeats.lazy()], how="diagonal").group_by("file_id").agg(pl.col(FATES).sum())
        fates = sums.collect(engine="streaming").rows_by_key("file_id", named=True, unique=True)
        rows = []
        for file in self.files.values():
            counts = dict.fromkeys(FATES, 0) | (fates.get(file.file_id, {}) if file.live else {"held": file.rows})
            if sum(counts.values()) != file.rows:
                raise LungcastError(f"The rows of {file.file} do not add up, so nothing was published. This is a bug.")
            counts |= {"rows_read": file.rows, "skipped": file.skipped, "file_time": file.delivery.time}
            rows.append(dict(file) | counts | {"site": self.name, "state": file.model_dump_json()})
        change.replace(SOURCE_FILES, pl.DataFrame(rows, SOURCE_FILES.schema), site=self.name)


@contextmanager
def locked_site(run: Run, name: str) -> Iterator[Site]:
    """The site as it stands, kept from other writers. Hold it for one commit only, so that they get their turn."""
    site_settings(run.lake.settings(), name)
    with run.lake.lock(f"site-{name}"):
        # A backfill may have changed the site's settings while this run waited.
        settings = site_settings(run.lake.settings(), name)
        with committing(run.lake) as snapshot:
            state = next(snapshot.read(SITES, site=name).iter_rows(named=True), {})
        mapping = mapping_in_force(settings, state.get("mapping"))
        stored = (state.get("complete_through"), state.get("derived_with", ""), state.get("key_check"))
        yield Site(run, name, settings, snapshot, mapping, source_files(snapshot, name), *stored)


def mapping_in_force(settings: SiteSettings, stored: str | None) -> Mapping:
    """The site's mapping. One whose file has gone stays in force, and so does a zone that nothing now names."""
    if stored and settings.mapping and not place(settings.mapping).exists():
        kept = Mapping.model_validate_json(stored)
        return kept.model_copy(update={"timezone": settings.timezone or kept.timezone})
    mapping = read_mapping(settings)
    zone = mapping.timezone or (json.loads(stored)["timezone"] if stored else None)
    return mapping.model_copy(update={"timezone": zone})


def source_files(snapshot: Snapshot, site: str) -> dict[str, SourceFile]:
    rows = snapshot.scan(SOURCE_FILES, site=site).select("file_id", "state", "file_time").collect()
    if rows["file_time"].has_nulls():
        return _with_file_order([json.loads(state) for state in rows["state"]])
    return {file_id: SourceFile.model_validate_json(state) for file_id, state, _ in rows.iter_rows()}


def _with_file_order(states: list[dict[str, Any]]) -> dict[str, SourceFile]:
    """Lake format 1 stored no file order, but it did store when each file was read, and by which run."""
    run_times, last_versions, files = {}, {}, {}
    for state in sorted(states, key=lambda state: datetime.fromisoformat(state["loaded_time"])):
        name, seen = state["file"], datetime.fromisoformat(state["loaded_time"])
        delivery = last_versions[name] = Delivery.of(name, run_times.setdefault(state["run_id"], seen), seen)
        files[state["file_id"]] = SourceFile.model_validate({"delivery": delivery, "zone_assumed": True} | state)
    for file in files.values():
        # What its name holds now came last, even if it had been there before.
        if file.file in file.sightings and file.order < (last := last_versions[file.file]).order:
            file.delivery = last.model_copy(update={"seen": last.seen + timedelta.resolution})
    return files


def site_settings(settings: Settings, name: str) -> SiteSettings:
    if name not in settings.sites:
        raise LungcastError(f"There is no site {name!r}. The sites are: {', '.join(settings.sites) or 'none yet'}.")
    return settings.sites[name]
