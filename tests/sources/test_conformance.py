"""What every reader must do, on one story that each module of writers/ tells in its own format."""

import importlib
from dataclasses import dataclass
from datetime import UTC, timedelta
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sources import story
from specs import Tables, blocks_of, tables_from

from lungcast.pipelines.harmonise.events import IMPLAUSIBLE
from lungcast.pipelines.sources.identifiers import keyed_hash, pseudonymised
from lungcast.pipelines.sources.layout import sources_in
from lungcast.pipelines.sources.traces import Forgotten, encounters_of, without
from lungcast.pipelines.surgery.labels import names_operation
from lungcast.pipelines.tasks.events import says
from lungcast.pipelines.ventilation.episodes import first_episodes
from lungcast.schemas.codes import has_code
from lungcast.schemas.mapping import Mapping
from lungcast.schemas.settings.study import SurgeryLabelSettings
from lungcast.schemas.tables.clinical import EVENTS

FORMATS = sorted(path.stem for path in (Path(__file__).parent / "writers").glob("[a-z]*.py"))
ILLS_IDS = f"{story.ILL.patient}|{story.ILL.admission}|{story.ILL.icu}"


@dataclass
class Told:
    lacks: set
    blocks: list
    mapping: Mapping
    tables: Tables

    @property
    def ill(self):
        return self.tables.encounters.filter(sex="female").row(0, named=True)

    @property
    def events(self):
        """The ill patient's. Formats without dates start every stay in 2000, so times are moved to the story's."""
        shift = story.ILL.icu_in.replace(tzinfo=UTC) - self.ill["icu_admit_time"]
        events = self.tables.events.filter(encounter_id=self.ill["encounter_id"])
        return events.with_columns((pl.col("time", "known_time") + shift).dt.replace_time_zone(None))

    def each_block(self, change):
        return [(name, change(raw, sources_in(raw, name, self.mapping))) for name, raw in self.blocks]


@pytest.fixture(scope="module", params=FORMATS)
def told(request, tmp_path_factory):
    writer, folder = importlib.import_module(f"sources.writers.{request.param}"), tmp_path_factory.mktemp(request.param)
    assert writer.LACKS <= story.TOPICS
    writer.write(folder, story)
    blocks, mapping = blocks_of(folder, format=request.param)
    return Told(writer.LACKS, blocks, mapping, tables_from(blocks, mapping))


def facts(tables, *left_out):
    columns = [name for name in EVENTS.schema if name not in ("site", "shard", "file", "file_id", "line", *left_out)]
    return tables.events.select(columns).sort(pl.all())


def ids_in(blocks):
    return any(raw.select(pl.any_horizontal(pl.all().cast(str, strict=False).str.contains(ILLS_IDS)).any()).item()
               for raw in (raw.select(~pl.selectors.nested()) for _, raw in blocks))  # fmt: skip


def test_an_encounter_is_an_icu_stay_or_an_admission_without_one(told):
    ill = told.ill
    assert (ill["age"], ill["icu_discharge_time"] - ill["icu_admit_time"]) == (64, timedelta(hours=48))
    assert ill["died"] is (None if "death" in told.lacks else True)
    others = told.tables.encounters.filter(pl.col("encounter_id") != ill["encounter_id"])
    found = others.join(told.tables.events, on="encounter_id").select("sex", "age", "died", "icu_admit_time", "value")
    assert found.rows() == ([] if "ward" in told.lacks else [("male", 71, False, None, 0.9)])


def test_measurements_keep_their_values_and_times(told):
    found = told.events.drop_nulls("value").select("concept", "time", "value").rows()
    assert sorted(found) == sorted((m.concept, m.time, m.value) for m in story.VITALS[:2] + story.LABS[:1])


def test_a_result_is_no_input_until_it_is_known(told):
    hours = told.tables.hourly().filter(encounter_id=told.ill["encounter_id"])["creatinine"].head(3).to_list()
    assert hours == ([1.4] * 3 if "two clocks" in told.lacks else [None, None, 1.4])


def test_only_the_faulty_row_is_rejected_and_nothing_waits(told):
    rows = pl.concat(rows.select("fate", "reason") for rows in (told.tables.encounter_rows, told.tables.event_rows))
    assert rows.filter(~pl.col("fate").is_in(["accepted", "duplicates"])).rows() == [("rejected", IMPLAUSIBLE)]


def test_the_tasks_understand_its_drugs_ventilation_code_status_surgery_and_diagnoses(told):
    events = told.events
    found = {
        "drugs": events.filter(says(r"\bnorepinephrine"), concept="medication")["time"],
        "ventilation": first_episodes(told.tables.events)
        .select(pl.col("onset") - told.ill["icu_admit_time"] + story.ILL.icu_in)
        .to_series(),
        "code status": events.filter(says(r"\bdnr\b|do not resus"), concept="code_status")["time"],
        "surgery": events.filter(names_operation(SurgeryLabelSettings()))["time"].dt.date(),
        "diagnoses": events.filter(has_code("ards"), concept="diagnosis")["known_time"],
    }
    expected = {
        "drugs": story.NOREPINEPHRINE_GIVEN,
        "ventilation": story.VENTILATED,
        "code status": story.DNR_ORDERED,
        "surgery": story.OPERATED.date(),
        "diagnoses": None,
    }
    assert {topic: times.to_list() for topic, times in found.items()} == {
        topic: [time] * (topic not in told.lacks) for topic, time in expected.items()
    }


def test_order_splitting_and_repetition_change_nothing(told):
    # A record is never split: each is a file.
    whole = any(source.records for source in told.mapping.events)
    halves = [(name, half) for name, raw in told.blocks for half in ([raw] if whole else [raw[::2], raw[1::2]])]
    again = tables_from([(name, raw.reverse()) for name, raw in halves[::-1] + told.blocks if raw.height], told.mapping)
    assert_frame_equal(facts(again), facts(told.tables))
    columns = ["encounter_id", "admit_time", "discharge_time", "icu_admit_time", "icu_discharge_time", "age", "died"]
    assert_frame_equal(*(t.encounters.select(columns) for t in (again, told.tables)), check_row_order=False)


def test_pseudonyms_hide_every_id_and_lose_no_event(told):
    hidden = told.each_block(lambda raw, sources: pseudonymised(raw, sources, "key"))
    assert ids_in(told.blocks)
    assert not ids_in(hidden)
    ids = ("encounter_id", "event_id")
    assert_frame_equal(facts(tables_from(hidden, told.mapping), *ids), facts(told.tables, *ids))


def test_a_forgotten_patient_leaves_no_row_and_the_other_loses_none(told):
    patients = frozenset({keyed_hash("salt", told.ill["patient_id"])})
    gone, known = Forgotten(patients, frozenset(), "salt"), told.tables.encounters["encounter_id"].clone
    for _ in range(2):
        found = told.each_block(partial(encounters_of, gone=gone))
        gone = Forgotten(patients, gone.encounters.union(*(digests for _, digests in found)), "salt")
    left = told.each_block(lambda raw, sources: without(raw, sources, told.mapping, gone, known))
    assert not ids_in(left)
    if "ward" not in told.lacks:
        assert (
            tables_from([(name, raw) for name, raw in left if raw.height], told.mapping).events["value"].item() == 0.9
        )
