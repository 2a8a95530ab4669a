"""The live record's alarms and the outbox's rules, on small frames."""

from itertools import pairwise

import polars as pl
from hourly import START, at, chart, note
from hypothesis import given, settings
from hypothesis import strategies as st
from lakes import write
from linked import FILES, MAPPING
from specs import tables_of

from lungcast.pipelines.live.freshness import with_latest_of
from lungcast.pipelines.live.outbox import (
    ENDED,
    QUIET,
    addressed,
    cleared,
    heard_alarms,
    in_sending_order,
    queued,
    reviewed,
)
from lungcast.pipelines.live.record import with_live_alarms, with_reasons
from lungcast.pipelines.live.stays import last_times, under_each_id
from lungcast.schemas.settings.live import LiveSettings
from lungcast.schemas.settings.tasks import Alarms

POLICY = Alarms(silence_hours=2)


def scores(*hours, stay="e", **columns):
    shared = {"site": "s", "task": "t", "encounter_id": stay, "score": 0.9, "threshold": 0.5, "indeterminate": False}
    return pl.DataFrame({"time": [at(hour) for hour in hours]} | shared | columns)


NONE = scores(0).clear()


def hours(rows):
    return sorted((time - START).total_seconds() / 3600 for time in rows["time"])


@settings(max_examples=25)
@given(st.lists(st.sampled_from(["high", "low", "unsure"]), min_size=2, max_size=16), st.sets(st.integers(1, 15)))
def test_alarms_do_not_depend_on_where_the_cycles_fall(course, cuts):
    expected = []
    for hour, kind in enumerate(course):
        expected += [hour] * (kind == "high" and (not expected or hour - expected[-1] > 2))
    own = {"score": [0.1 if kind == "low" else 0.9 for kind in course]}
    rows = scores(*range(len(course)), **own, indeterminate=[kind == "unsure" for kind in course])
    raised = scores(0, stay="another")
    for first, last in pairwise([0, *sorted(cuts), 16]):
        raised = pl.concat([raised, with_live_alarms(rows[first:last], POLICY, raised).filter("alarm").drop("alarm")])
    assert hours(raised.filter(encounter_id="e")) == expected


def test_an_alarm_that_reached_nobody_silences_nothing_that_is_sent():
    def alarms(status, now):
        heard = heard_alarms(
            scores(0, alarm=True, status=status).lazy(), LiveSettings(stale_hours=1), at(now)
        ).collect()
        return hours(with_live_alarms(scores(1, 2, 3, status="pending"), POLICY, scores(0), heard).filter("alarm"))

    assert alarms("sent", 9) == alarms("pending", 1) == [3]
    assert alarms("stale", 1) == alarms("withheld", 1) == alarms("pending", 1.1) == [1]


def test_an_alarm_in_a_missed_hour_is_recorded_and_raised_again():
    rows = scores(0, 1, 2, 3, status=["stale", "stale", "pending", "pending"])
    assert hours(with_live_alarms(rows, POLICY, NONE, NONE).filter("alarm")) == [0, 2]


def test_the_latest_measurement_is_of_those_known_before_the_score():
    late, on_the_hour = note(1, "lactate", 2, known=3.5), note(4, "heart_rate", 80)
    events = chart(late, note(2, "sbp", 120), on_the_hour, note(2.5, "medication", "heparin")).tables.events
    rows = with_latest_of(scores(0, 2, 3, 4, 5), events.lazy())
    assert rows["measured_time"].to_list() == [None, at(0), at(2), at(2), at(4)]


def test_reasons_are_in_order_of_rank():
    relevance = scores(1, 1, 1, rank=[2, 1, 3], input=["ph", "spo2", "bun"], relevance=[-0.2, 0.7, 0.0])
    assert with_reasons(scores(1, 2), relevance).sort("time")["reasons"].to_list() == [
        "spo2 raises it; ph lowers it",
        None,
    ]


def test_who_gets_a_message():
    stays = {"in": None, "left": at(9.5), "leaving": at(11), "quiet": None, "unmeasured": None}
    encounters = chart().tables.encounters.drop("encounter_id", "icu_discharge_time", "discharge_time")
    encounters = encounters.join(pl.DataFrame({"encounter_id": stays.keys(), "end": stays.values()}), how="cross")
    encounters = encounters.rename({"end": "icu_discharge_time"}).with_columns(discharge_time=None)
    rows = pl.concat([scores(6.9, 7, stay="in"), *(scores(9, stay=stay) for stay in list(stays)[1:])])
    rows = rows.with_columns(measured_time=pl.Series([at(3), at(3), at(9), at(9), at(4.9), None]))
    assert addressed(rows, encounters, LiveSettings(), at(10)).select("status", "note").rows() == [
        ("stale", None),
        ("pending", None),
        ("withheld", ENDED),
        ("pending", None),
        ("withheld", QUIET),
        ("withheld", QUIET),
    ]
    on_a_ward = addressed(rows, encounters.with_columns(icu_admit_time=None), LiveSettings(), at(10))
    assert on_a_ward["status"].to_list()[-2:] == ["pending", "withheld"]
    operations = addressed(rows.with_columns(task=pl.lit("surgery")), encounters, LiveSettings(), at(10))
    assert operations["status"].to_list() == ["stale"] + ["pending"] * 5


def test_an_icu_stay_goes_on_from_what_was_said_of_its_admission(folder):
    """The admission SECRET-a has become two ICU stays, of which the first runs from hour 24 to 48."""
    for name, text in FILES.items():
        write(folder, name, text)
    encounters = tables_of(folder, mapping=str(write(folder, "mapping.toml", MAPPING))).encounters
    said = pl.concat([scores(22, 23, stay="SECRET-a"), scores(20, stay="c")])
    assert dict(last_times(said.lazy(), under_each_id(encounters)).iter_rows()) == {"SECRET-a#1": at(23), "c": at(20)}
    waiting = scores(23, stay="SECRET-a", patient_id="SECRET-p", status="pending", note="")
    statuses = [reviewed(waiting, encounters, LiveSettings(stale_hours=99), at(hour))["status"][0] for hour in (25, 49)]
    assert statuses == ["pending", "withheld"]


def test_only_the_version_that_speaks_is_cleared():
    rows = scores(1, 2, 3, task=["a", "a", "b"], version=[1, 2, 2], status="pending", note="")
    assert cleared(rows, {"a": 2})["status"].to_list() == ["withheld", "pending", "withheld"]
    assert cleared(rows, {})["status"].to_list() == ["withheld"] * 3


def test_control_ids_tell_scores_apart_and_alarms_go_first():
    names = dict.fromkeys(["task", "model", "target", "patient_id", "admission_id", "run_id"], "x")
    rows = pl.concat([scores(1, 2, stay="calm", alarm=False), scores(3, 2, stay="ill", alarm=[True, False])])
    rows = rows.with_columns(
        **{name: pl.lit(text) for name, text in names.items()}, version=1, status=pl.lit("pending")
    )
    first, again = queued(rows, "salt", at(4)), queued(rows, "salt", at(5))
    assert first["control_id"].equals(again["control_id"])
    assert first["control_id"].n_unique() == 4
    assert first["control_id"].str.len_chars().max() == 20
    order = in_sending_order(first).select("encounter_id", "time").rows()
    assert order == [("ill", at(2)), ("ill", at(3)), ("calm", at(1)), ("calm", at(2))]
