"""No bin, label or prediction time comes after a death, whether or not the feed says when it was."""

import polars as pl
from hourly import at, chart, note, task
from specs import MAX_STAY

from lungcast.pipelines.ards.cohort import ELIGIBLE, stays_of, studied
from lungcast.pipelines.bins.hourly import bins_hourly
from lungcast.pipelines.bins.timeline import Timeline
from lungcast.pipelines.bins.twenty_minutes import bins_20min
from lungcast.pipelines.labels import label_encounters
from lungcast.schemas.settings import Settings

NOTES = [note(hour + 0.5, "heart_rate", 90) for hour in range(50)]
NOTES += [note(1, "procedure", "CABG", end=3), note(60, "diagnosis", "I46.9", unit="icd10")]


def derived(stay):
    encounters, events = stay.tables.encounters.with_columns(shard=0), stay.tables.events
    bins = [pl.concat(make(Timeline.of(encounters, events), at(200), MAX_STAY)) for make in (bins_hourly, bins_20min)]
    return *bins, label_encounters(encounters, events, at(200), Settings())


def test_a_death_without_a_time_ends_the_stay_at_its_last_measurement():
    undated, dated = (chart(*NOTES, leaves=leaves, through=200, died=True) for leaves in (None, 49.5))
    hourly, twenty, labels = derived(undated)
    assert (hourly["end_time"].max(), twenty["bin"].max(), labels["time"].max()) == (at(50), 148, at(49))
    assert labels.equals(derived(dated)[2])
    assert labels.filter(target="death").select("value", "onset_time").rows() == [(1, at(49.5))]
    moments = undated.moments(task())
    assert (moments["time"].max(), moments["survived"].any(), moments["label"].null_count()) == (at(49), False, 0)
    stays = stays_of(undated.tables.encounters, labels.filter(task="ards").with_columns(site=pl.lit("site")), {})
    stays = studied(stays, stays.select("site", "encounter_id", split=pl.lit("train")))
    assert stays.filter(ELIGIBLE).select("discharge_time", "death_12").rows() == [(at(49.5), 1)]


def test_a_living_patients_open_stay_goes_on_to_the_sites_clock():
    assert derived(chart(*NOTES, leaves=None, died=None))[0]["end_time"].max() == at(200)


def test_a_bed_that_is_freed_hours_after_a_death_adds_no_hours():
    stay = chart(*NOTES[:20], leaves=26, discharge_time=at(20.5).isoformat(), died=True)
    hourly, _, labels = derived(stay)
    assert (hourly["end_time"].max(), labels["time"].max()) == (at(21), at(20))
