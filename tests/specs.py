"""From a raw log, as text or as a folder, to the tables, through the pure pipelines alone."""

import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import polars as pl
from lakes import contents, write
from polars.testing import assert_frame_equal

from lungcast.jobs.load.discovery import list_folder
from lungcast.pipelines.bins.hourly import bins_hourly
from lungcast.pipelines.bins.timeline import Timeline
from lungcast.pipelines.bins.twenty_minutes import bins_20min
from lungcast.pipelines.harmonise.clock import complete_through, reach
from lungcast.pipelines.harmonise.resolution import resolve_encounters
from lungcast.pipelines.harmonise.retractions import RETRACTIONS
from lungcast.pipelines.harmonise.rows import harmonise_file
from lungcast.pipelines.harmonise.versions import in_stored_order, resolve_events
from lungcast.pipelines.sources.decode import decode
from lungcast.pipelines.sources.dictionaries import NO_ENTRIES, answers_for, entries_in
from lungcast.pipelines.sources.order import Delivery
from lungcast.schemas.mapping import read_mapping
from lungcast.schemas.settings.loading import SiteSettings
from lungcast.schemas.tables.clinical import BINS_20MIN, BINS_HOURLY

NOW = datetime.now(UTC)
MAX_STAY = timedelta(days=1100)
STAY = """
    encounter_id,patient_id,admit_time,discharge_time,age,sex
    e1,p1,2024-03-01 10:00,2024-03-06 10:00,60,F
"""


def at(text):
    """A time in UTC; one without a date is on the first day of STAY."""
    return datetime.fromisoformat(text if "-" in text else f"2024-03-01 {text}").replace(tzinfo=UTC)


@dataclass
class Tables:
    encounters: pl.DataFrame
    encounter_rows: pl.DataFrame
    event_rows: pl.DataFrame

    @property
    def events(self):
        return in_stored_order(self.event_rows.filter(fate="accepted"))

    def column(self, name):
        """One column of all rows of events, in the order of the file."""
        return self.event_rows.sort("line", "concept")[name].to_list()

    def values(self):
        """Each row's value or, if it was rejected, the reason."""
        return [reason or value for value, reason in zip(self.column("value"), self.column("reason"), strict=True)]

    def clock(self):
        return complete_through(reach(self.events).lazy())

    def hourly(self):
        return self._bins(BINS_HOURLY, bins_hourly)

    def twenty(self):
        return self._bins(BINS_20MIN, bins_20min)

    def _bins(self, table, function):
        through = self.clock()
        batches = function(Timeline.of(self.encounters.with_columns(shard=0), self.events), through, MAX_STAY)
        return pl.concat([table.empty(), *map(table.conform, batches)])


def blocks_of(folder, **options):
    """The folder's rows as they came, each block with its file's name, and the mapping that reads them."""
    mapping = read_mapping(SiteSettings(path=str(folder), **options))
    names = [file.name for file in list_folder(Path(folder), mapping).sightings]
    return [(name, raw) for name in names for raw in decode(Path(folder), name, mapping)], mapping


def tables_of(folder, **options):
    return tables_from(*blocks_of(folder, **options))


def assert_as_in_one_load(lake, folder, **options):
    expected, found = tables_of(folder, **options), contents(lake, "north")
    tables = {"encounters": expected.encounters, "events": expected.events, "bins_hourly": expected.hourly()}
    for name, rows in tables.items():
        rows = rows.select(found[name].columns).cast(found[name].schema)
        assert_frame_equal(found[name], rows.sort(pl.all()))


def from_file(rows, name, seen=None):
    """Harmonised rows with what a load adds about their file. Files that are `seen` together go by their names."""
    seen = seen or NOW
    order = Delivery.of(name, seen, seen).order
    texts = {"part": name, "file": name, "file_id": order, "order": order, "seen_time": seen}
    return rows.with_columns(**{key: pl.lit(value) for key, value in texts.items()}, admitted=True, released=False)


def tables_from(blocks, mapping):
    entries = [pl.concat([NO_ENTRIES, *(entries_in(raw, name, mapping) for name, raw in blocks)]).lazy()]
    found = {"encounters": [], "events": []}
    for name, raws in groupby(blocks, key=itemgetter(0)):
        answered = [(raw, answers_for(raw, name, mapping, entries)) for _, raw in raws]
        for block in harmonise_file(answered, name, mapping):
            for kind, rows in block.items():
                found[kind].append(from_file(rows, name))
    encounters, rows = resolve_encounters(pl.concat(found["encounters"]), "site", mapping, MAX_STAY)
    retractions = rows.filter(fate="accepted", encounter_id=RETRACTIONS)
    events = resolve_events(
        pl.concat(found["events"]), encounters, retractions, MAX_STAY, shifted=mapping.shifted_dates
    )
    return Tables(encounters, rows, events)


def tables(events, encounters=STAY, mapping=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        write(folder, "encounters.csv", encounters)
        write(folder, "events.csv", events)
        return tables_of(folder, mapping=mapping and str(write(folder, "mapping.toml", mapping)), **options)


def readings(*rows, **options):
    """The tables of STAY with one event for each "type,value,unit", a minute apart."""
    lines = [f"e1,2024-03-01 11:{minute:02},{row}" for minute, row in enumerate(rows)]
    return tables("\n".join(["encounter_id,time,type,value,unit", *lines, ""]), **options)
