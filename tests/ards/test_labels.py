from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from lungcast.pipelines.labels import label_encounters, label_settings
from lungcast.schemas.settings import Settings
from lungcast.schemas.settings.ards import TARGETS
from lungcast.schemas.tables.clinical import ENCOUNTERS, EVENTS

START = datetime(2024, 1, 1, tzinfo=UTC)


def at(hours):
    return None if hours is None else START + timedelta(hours=hours)


def event(concept, hour, value, known=None, superseded=None, status="final"):
    row = {"encounter_id": "a", "concept": concept, "time": at(hour), "known_time": at(known or hour)}
    row |= {"superseded_time": at(superseded), "status": status}
    return row | ({"text": value, "unit": "icd10"} if isinstance(value, str) else {"value": value})


def settings(**labels):
    return Settings.model_validate({"ards": {"labels": {"required": ["heart_rate", "wbc"]} | labels}})


def label(events, discharge=100, died=False, through=200, age=70, **labels):
    stay = {"encounter_id": "a", "admit_time": START, "discharge_time": at(discharge), "died": died, "age": age}
    encounters = pl.DataFrame([stay | {"sex": "male"}], schema=ENCOUNTERS.schema)
    return label_encounters(
        encounters, pl.DataFrame(events, schema=EVENTS.schema), at(through), settings(**labels)
    ).filter(task="ards")


def positives(events, **stay):
    return {int(target.split("_")[1]) for target in label(events, **stay).filter(value=1)["target"]}


PULSE = event("heart_rate", 1, 80)
READY = [PULSE, event("wbc", 2, 8)]


@pytest.mark.parametrize(
    ("events", "stay", "hour"),
    [
        (READY, {}, 2 + 2 / 3),
        ([PULSE, event("wbc", 2, 8, known=30), event("wbc", 40, 9)], {}, 30 + 2 / 3),
        ([PULSE, event("wbc", 2, 8, superseded=5), event("wbc", 2, None, 5, status="retracted")], {}, 2 + 2 / 3),
        ([PULSE, event("wbc", 2, 8, superseded=2)], {}, 8),
        ([PULSE], {}, 8),
        ([], {}, 8),
        (READY, {"age": None}, 8),
        ([PULSE, event("wbc", 99.9, 8)], {}, 8),
        ([event("heart_rate", -5, 80), event("wbc", -3, 8)], {}, 0),
        (READY, {"discharge": 2.5}, None),
        ([PULSE], {"discharge": None, "through": 7}, None),
        ([PULSE], {"discharge": None, "through": 8}, 8),
    ],
)
def test_prediction_time(events, stay, hour):
    assert label(events, **stay)["time"].to_list() == ([] if hour is None else [at(hour)] * 13)


ARDS = event("diagnosis", 50, "J80")
SEPSIS = event("diagnosis", None, "A41.9")


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([], set()),
        ([ARDS, event("spo2", 1, 96)], {5}),
        ([ARDS, event("spo2", 1, 91)], {2, 4, 5, 9}),
        ([ARDS, event("spo2", 1, 90), event("spo2", 3, 95)], {1, 2, 3, 4, 5, 8, 9, 11}),
        ([event("spo2", 1, 90, known=20)], {8, 9}),
        ([event("spo2", 3, 90)], {8, 9, 10, 11}),
        ([event("spo2", 3, 70, superseded=4), event("spo2", 3, 97, 4, status="corrected")], set()),
        ([ARDS, event("spo2", 1, 95), event("diagnosis", 0, "I50.9")], {2, 5, 9}),
        ([ARDS, event("spo2", 1, 95), event("diagnosis", None, "I50.9")], {2, 5, 9}),
        ([ARDS, event("spo2", 1, 95), event("diagnosis", 60, "I50.9")], {2, 4, 5, 9}),
        ([event("diagnosis", 50, "J96.00")], set()),
        ([SEPSIS, event("temperature", 3, 39), event("resp_rate", 27, 25)], {6, 7}),
        ([SEPSIS, event("temperature", 3, 39), event("resp_rate", 28, 25)], {7}),
        ([SEPSIS, event("temperature", 3, 39), event("temperature", 4, 37), event("resp_rate", 4, 25)], {7}),
        ([event("covid_test", 3, "Detected")], {13}),
        ([event("covid_test", 3, "Not detected"), event("covid_test", 4, "Non-reactive")], set()),
        ([event("diagnosis", None, "U07.1")], {13}),
    ],
)
def test_targets(events, expected):
    assert positives(READY + events) == expected


def test_the_broad_codes_add_respiratory_failure_and_relabel_the_lake():
    assert positives([event("diagnosis", 50, "J96.00")], codes="broad") == {5}
    assert label_settings(settings()) != label_settings(settings(codes="broad"))


def test_an_open_stay_has_only_its_positive_labels():
    labels = label([ARDS], discharge=None).drop_nulls("value")
    assert labels.select("target", "value", "onset_time").rows() == [("ards_5", 1, at(50))]


def test_death_is_undecided_where_the_feed_does_not_say():
    assert positives([], died=True) == {12}
    assert set(TARGETS) - set(label([], died=None).drop_nulls("value")["target"]) == {"death_12"}
