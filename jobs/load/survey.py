"""A dry run: reading a site's files without changing the lake, or starting Spark or Prefect."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import polars as pl

from ...pipelines.gates.files import own_measures
from ...pipelines.gates.profile import combine, profile_block
from ...pipelines.gates.survey import findings, tally
from ...pipelines.harmonise.rows import harmonise_file
from ...pipelines.sources.decode import decode
from ...pipelines.sources.dictionaries import answers_for, entries_in
from ...pipelines.sources.layout import sources_in, to_log
from ...schemas.errors import UnreadableFileError
from ...schemas.locations import place
from ...schemas.mapping import Mapping
from ...schemas.settings.loading import LoadSettings, SiteSettings
from ...schemas.sources import DictionarySource, EventSource
from ...schemas.tables.provenance import SITES
from .. import progress
from ..lake.store import Lake
from .discovery import list_folder
from .site import mapping_in_force

# The first few million rows of a file tell as much as all of it.
_MOST_BLOCKS = 8


@dataclass(frozen=True)
class FileSurvey:
    name: str
    rows: int
    rejected: int
    problem: str


def survey(lake: Lake, name: str, site: SiteSettings) -> tuple[list[FileSurvey], list[str], pl.DataFrame]:
    """How each file would fare, the files that would not be read, and the findings on the site's names and units."""
    stored = lake.snapshot().read(SITES, site=name)["mapping"] if lake.snapshot_path.exists() else []
    folder, mapping, limits = place(site.path), mapping_in_force(site, next(iter(stored), None)), lake.settings().load
    listing = list_folder(folder, mapping)
    sightings, files, tallies = listing.sightings, [], []
    entries = [found.lazy() for sighting in sightings for found in _entries(folder, sighting.name, mapping)]
    with progress.step("read files", len(sightings)) as report:
        for sighting in sightings:
            files.append(_survey_file(folder, sighting.name, mapping, limits, entries, tallies))
            report(len(files))
    return files, listing.unmatched, findings(tallies, mapping)


def _entries(folder: Path, name: str, mapping: Mapping) -> Iterator[pl.DataFrame]:
    """A file that is only a dictionary is read whole. What is wrong with one is told when it is surveyed."""
    gives = [isinstance(source, DictionarySource) for source in mapping.sources_of(name)]
    with suppress(UnreadableFileError):
        for raw in islice(decode(folder, name, mapping), None if all(gives) else _MOST_BLOCKS * any(gives)):
            yield entries_in(raw, name, mapping)


def _survey_file(
    folder: Path,
    name: str,
    mapping: Mapping,
    limits: LoadSettings,
    entries: list[pl.LazyFrame],
    tallies: list[pl.DataFrame],
) -> FileSurvey:
    profiles, empty, fault = [], not mapping.allow_empty, None
    try:
        raws = islice(decode(folder, name, mapping), _MOST_BLOCKS)
        blocks = [(raw, answers_for(raw, name, mapping, entries)) for raw in raws]
        for (raw, answers), found in zip(blocks, harmonise_file(blocks, name, mapping), strict=True):
            empty = False
            profiles.append(profile_block(raw, found, mapping, datetime.now(UTC)))
            sources = [source for source in sources_in(raw, name, mapping) if isinstance(source, EventSource)]
            tallies += [tally(to_log(raw, source, mapping, answers), mapping) for source in sources]
    except UnreadableFileError as error:
        fault = str(error)
    profile = combine(profiles)
    measures = own_measures(fault, empty, profile, limits.max_rejected_share)
    problem = " ".join(measure.complaint for measure in measures if measure.fails)
    return FileSurvey(name, profile.rows, profile.rejected.some, problem)
