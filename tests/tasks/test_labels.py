import tomllib
from pathlib import Path

import pytest
from hourly import at, chart, note, task

from lungcast.pipelines.labels import label_settings
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.settings import Settings

KIDNEY = {
    "times": {"first_hour": 6, "every_hours": 6},
    "label": {"target": "aki", "kind": "event", "event": {"concept": "creatinine", "above": 4}, "horizon_hours": 12},
}


@pytest.mark.parametrize(
    ("stay", "labels"),
    [
        ({"leaves": 48, "died": True}, {48: 1}),
        ({"leaves": 90, "died": False}, {48: 0}),
        ({"leaves": 47.9, "died": True}, {}),
        ({"leaves": 90, "died": None}, {}),
        ({"leaves": None, "through": 60, "died": False}, {48: None}),
        ({"leaves": None, "through": 47, "died": None}, {}),
        ({"leaves": 60, "discharge_time": None, "through": 70}, {48: None}),
    ],
)
def test_mortality(stay, labels):
    assert chart(**stay).by_hour(task("mortality")) == labels


def test_sepsis_takes_the_label_of_the_hour_that_just_ended():
    recorded = [note(hour - 1 / 60, "sepsis_label", int(hour >= 4)) for hour in range(2, 6)]
    stay = chart(*recorded, leaves=5)
    assert stay.by_hour(task("sepsis")) == {1: None, 2: 0, 3: 0, 4: 1, 5: 1}
    assert stay.labels(task("sepsis"))["onset_time"].unique().to_list() == [at(10)]


def test_a_stay_without_a_recorded_label_gets_scores_and_no_labels():
    assert chart(leaves=3).labels(task("sepsis")).is_empty()
    assert chart(leaves=3).moments(task("sepsis"))["hour"].to_list() == [1, 2, 3]


def test_a_users_event_is_dated_by_when_it_happened():
    stay = chart(note(3, "creatinine", 4), note(23, "creatinine", 4.1, known=25), note(30, "creatinine", 6))
    assert stay.by_hour(task("kidney", **KIDNEY)) == {6: 0, 12: 1, 18: 1}
    assert stay.moments(task("kidney", **KIDNEY))["hour"].to_list() == [6, 12, 18, 24]


def test_an_undated_code_is_no_onset_and_no_absence_but_can_exclude():
    coded = {"concept": "diagnosis", "codes": ["ards"]}
    stay = chart(note(None, "diagnosis", "J80", unit="icd10"))
    by_code = task("coded", times=KIDNEY["times"], label={"target": "ards", "kind": "event", "event": coded})
    assert (stay.by_hour(by_code), chart(leaves=7).by_hour(by_code)) == ({}, {6: 0})
    without = task("kidney", **KIDNEY, cohort={"without": {"ARDS": coded}})
    assert stay.moments(without)["excluded"].unique().to_list() == ["ARDS"]


def test_only_changes_to_labels_call_for_labelling_again():
    def of(**tasks):
        return label_settings(Settings.parse({"tasks": tasks}, "the test"))

    assert of() == of(ventilation={"training": {"folds": 2}, "cohort": {"min_age": 1}})
    assert (
        len({of(), of(kidney=KIDNEY), of(sepsis={"enabled": False}), of(mortality={"times": {"first_hour": 9}})}) == 4
    )


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("mine", {}, "tasks.mine.times: Field required"),
        ("../up", KIDNEY, "should match pattern"),
        ("ards", KIDNEY, "another name"),
        ("mortality", {"inputs": {"use": ["lactat"]}}, "nearest are lactate"),
        ("mortality", {"inputs": {"use": ["sepsis_label"]}}, "no input called"),
        ("mortality", {"inputs": {"use": ["history"], "windows": []}}, "left with none"),
        ("mortality", {"times": {"first_hour": 49}}, "last_hour is before"),
        ("mortality", {"training": {"models": ["forest"]}}, "no model called forest"),
        ("mortality", {"training": {"serve": "forest"}}, "training.serve"),
        ("mortality", {"models": {"net": {"kind": "network", "discount": 0.9}}}, "`discount` needs"),
        ("mortality", {"models": {"lightgbm": {"leafs": 3}}}, "no such key"),
        ("mortality", {"label": {"horizon_hours": 9}}, "`earlier_hours` needs"),
        ("sepsis", {"label": {"event": {"matches": "("}}}, "not a regular expression"),
        ("sepsis", {"label": {"event": {"above": 0}}}, "carries text"),
    ],
)
def test_a_faulty_task_file_is_explained(name, changes, words):
    with pytest.raises(LungcastError, match=words):
        task(name, **changes)


def test_the_manuals_example_is_a_task():
    manual = (Path(__file__).parents[2] / "docs/tasks.md").read_text()
    example = task("kidney", **tomllib.loads(manual.split("```toml")[1].split("```")[0]))
    assert chart(note(20, "creatinine", 5)).by_hour(example) == {6: 1, 12: 1, 18: 1}
