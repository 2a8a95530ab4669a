"""What a model rests on, and whether that is fresh enough for its score to be sent."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hourly import at, chart, note, task
from specs import tables_of

from lungcast.jobs.models.registry import Release
from lungcast.jobs.models.tasks import scorer_of
from lungcast.pipelines.live.freshness import dated_ahead, with_freshness
from lungcast.pipelines.live.outbox import AHEAD, DIED, QUIET, addressed, reviewed
from lungcast.pipelines.live.reliance import Probes
from lungcast.pipelines.surgery.inputs import events_behind
from lungcast.pipelines.tasks.models import member, untrained, with_members
from lungcast.schemas.concepts import CONCEPTS, MEASUREMENTS
from lungcast.schemas.settings import Settings
from lungcast.schemas.settings.live import LiveSettings

HOUR = timedelta(hours=1)


@pytest.fixture(scope="module")
def rox():
    """The ROX index is SpO2 over FiO2 over the breathing rate, though its model is handed every input."""
    model = untrained(task(), "rox")
    release = Release("ventilation", 1, [with_members(model, [member(model, 0)])], "rox")
    return scorer_of(release, Settings()).reliance(MEASUREMENTS)


def messages(tables, reliance, time, now=None):
    events, now = tables.events.lazy(), now or time
    scores = tables.encounters.select("encounter_id", time=time, task=pl.lit("ventilation"))
    scores = with_freshness(scores, events, reliance)
    return addressed(scores, tables.encounters, LiveSettings(), now, dated_ahead(events, now).to_list())


def test_a_model_rests_on_what_moves_its_score(rox):
    assert sorted(rox, key=rox.get)[-1] == "resp_rate"
    assert set(rox) - {"spo2"} == {"resp_rate", "fio2"}
    tried = np.maximum([0, 0, 0.35, 0.63], CONCEPTS["fio2"].plausible[0])
    assert rox["fio2"] == pytest.approx(np.abs(np.log(tried / 0.21)).mean(), abs=1e-4)


@pytest.mark.parametrize(
    ("slopes", "deciding"),
    [
        ({"heart_rate": 0.01, "sbp": 0.0001, "lactate": 0.5}, {"heart_rate"}),
        ({"heart_rate": 0.0002, "lactate": 0.5}, {"lactate"}),
        ({"heart_rate": 0, "lactate": 0}, {"heart_rate"}),
    ],
)
def test_vitals_decide_unless_they_hardly_count(slopes, deciding):
    probes = Probes.of(["heart_rate", "sbp", "lactate", "weight"])
    inputs = probes.hourly().filter(end_time=probes.end).select(list(slopes)).to_numpy()
    assert set(probes.reliance(1 / (1 + np.exp(3 - inputs @ list(slopes.values()))), inputs)) == deciding


def test_a_pulse_does_not_stand_in_for_vanished_vitals(cases, rox):
    tables = tables_of(cases / "feeds/vanished-vitals", timezone="UTC")
    stopped = datetime(2027, 1, 3, 19, 59, tzinfo=UTC)
    early, late = (messages(tables, rox, stopped + hours * HOUR, stopped + 21 * HOUR) for hours in (1, 21))
    assert late.height == 25
    assert late.select("status", "measured_time").unique().rows() == [("withheld", stopped)]
    assert late["note"].str.starts_with(f"{QUIET}: fio2, resp_rate").all()
    assert set(early["measured_time"]) == {stopped}
    assert set(messages(tables, {"heart_rate": 1}, stopped + 21 * HOUR)["status"]) == {"pending"}


def test_a_feed_that_runs_ahead_of_the_clock_is_not_sent(cases, rox):
    tables = tables_of(cases / "feeds/east-of-utc", timezone="UTC")
    last = tables.events["time"].max()
    assert messages(tables, rox, last - 9 * HOUR).select("status", "note").rows() == [("withheld", AHEAD)]
    assert messages(tables, rox, last + HOUR, now=last)["note"].item() == AHEAD
    assert messages(tables, rox, last + HOUR)["status"].item() == "pending"


@pytest.mark.parametrize(
    ("taken", "weights", "since"),
    [
        ({"spo2": 20, "resp_rate": 21, "sbp": 39.5}, {"spo2": 2, "resp_rate": 2, "sbp": 1}, 21),
        ({"spo2": 39, "resp_rate": 38, "sbp": 5}, {"spo2": 2, "resp_rate": 2, "sbp": 1}, 38),
        ({"sbp": 39}, {"spo2": 2, "sbp": 1}, None),
        ({"sbp": 39}, {"etco2": 2, "sbp": 1}, 39),
        ({"fio2": 2, "spo2": 39}, {"fio2": 2, "spo2": 1}, 39),
        ({"fio2": 2, "spo2": 39}, {"fio2": 9, "spo2": 1}, 2),
        ({"sbp": 39}, {"lactate": 1}, None),
        ({"sbp": 39}, {}, 39),
    ],
)
def test_the_latest_measurement_is_of_most_of_the_weight(taken, weights, since):
    values = {"spo2": 97, "resp_rate": 16, "sbp": 120, "fio2": 0.4}
    tables = chart(*(note(hour, name, values[name]) for name, hour in taken.items()), leaves=None).tables
    message = messages(tables, weights, at(40)).row(0, named=True)
    assert (message["measured_time"], message["status"]) == (at(since), "pending" if (since or 0) > 36 else "withheld")


def test_a_retracted_value_is_fresh_only_while_it_stood():
    wrong = note(9, "heart_rate", 70, event_id="x")
    tables = chart(wrong, note(9, "heart_rate", 70, event_id="x", status="retracted", known=10.5), leaves=None).tables
    assert [messages(tables, {"heart_rate": 1}, at(hour))["measured_time"].item() for hour in (10, 11)] == [
        at(9),
        at(0),
    ]


def test_an_operations_score_rests_on_its_selected_features():
    notes = [note(1, "albumin", 4), note(2, "sbp", 120), note(6, "albumin", 3), note(7, "cvp", 9), note(8, "sbp", 90)]
    operated = pl.DataFrame({"encounter_id": "e", "start": at(5)})
    taken = events_behind(["albumin", "cvp_t4", "copd"], chart(*notes).tables.events, operated)
    assert sorted(taken["time"]) == [at(1), at(7)]


@pytest.mark.parametrize(("admitted", "leaves", "note"), [(-10, None, DIED), (-10, 20, DIED), (-99, -50, None)])
def test_nothing_is_sent_once_the_patient_is_known_to_have_died(admitted, leaves, note):
    """The death is on another of the patient's stays. One before this admission is a mistake."""
    own = chart(leaves=None, died=None).tables.encounters
    other = own.with_columns(encounter_id=pl.lit("x"), admit_time=at(admitted), discharge_time=at(leaves), died=True)
    waiting = own.select("encounter_id", "patient_id", time=at(9), task=pl.lit("ards"), status=pl.lit("pending"))
    waiting = waiting.with_columns(note=pl.lit(None, pl.String))
    both = pl.concat([own, other], how="vertical_relaxed")
    assert reviewed(waiting, both, LiveSettings(), at(10))["note"].item() == note
