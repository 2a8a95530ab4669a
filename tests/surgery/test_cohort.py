import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lungcast.pipelines.surgery.cohort import EXCLUSIONS, assign_sides, operated_stays
from lungcast.pipelines.surgery.inputs import PAPER_FEATURES
from lungcast.schemas.settings import Settings

SETTINGS = Settings()
BYPASS = (-1, "bypass_time", 110)
OPERATION = [
    *((-30, "diagnosis", "J44.9"), (-30, "diagnosis", "E11.9"), (-40, "albumin", 4.1), (-20, "albumin", 3.2)),
    *(
        (-20, "lvef", 45),
        (-20, "lvedd", 58),
        (-20, "wbc", 8),
        (-20, "neutrophils_pct", 72),
        (-20, "lymphocytes_pct", 18),
    ),
    *(
        (-40, "platelets", 10),
        (-20, "platelets", 110),
        (-20, "creatinine", 1.7),
        (-8, "urine", 500),
        (-2, "albumin", 2),
    ),
    *((-3, "cvp", 9), (-1.5, "cvp", 12), (-0.5, "cvp", 16), (-3, "urine", 150), (-1, "urine", 200), (-2, "map", 64)),
    *(BYPASS, (-1, "clamp_time", 80), (-1, "transfusion", "PRBC"), (-0.5, "transfusion", "fresh frozen plasma")),
    *((-2, "heart_rate", 80), (-2, "oxygen_device", "IMV"), (-2, "fio2", 0.5), (-2, "pao2", 90)),
    (-2, "medication", "Norepinephrine", {"dose": 0.05, "dose_unit": "mcg/kg/min"}),
]


def described(chart, *notes, **stay):
    return operated_stays(*chart(*notes, **stay), SETTINGS.surgery.labels, SETTINGS.study)


def test_an_operation_worked_by_hand(chart):
    inputs = described(chart, *OPERATION)[1].row(0, named=True)
    assert [inputs[name] for name in PAPER_FEATURES] == [1, 3.2, 45, 58, 8, 72 / 18, 110, 80, "several", 12, 350]
    assert (inputs["operation"], inputs["operation_minutes"]) == ("cabg", 300)
    assert {name: inputs[name] for name in ("sofa", "lods", "mods", "lips", "slip")} == {
        "sofa": 3 + 1 + 3 + 1,  # P/F 180 on a ventilator, platelets, noradrenaline, creatinine
        "lods": 3 + 1,  # creatinine, ventilator
        "mods": 2 + 1 + 2 + 1,  # P/F, creatinine, 80 * 16 / 64, platelets
        "lips": 2.5 + 1,  # cardiac surgery, albumin
        "slip": 19 + 10 + 6,
    }
    assert inputs["sofa_missing"] == "bilirubin_total,gcs,urine_day"


def test_what_is_known_only_from_the_end_of_surgery_changes_no_input(chart):
    replaced = [(*note, {"superseded_time": 0}) if note == (-20, "lvef", 45) else note for note in OPERATION]
    later = [
        (-20, "lvef", 20, {"known_time": 0, "status": "corrected"}),
        (-10, "wbc", 30, {"known_time": 0}),
        (-30, "diagnosis", "I50.9", {"known_time": 50}),
        (None, "diagnosis", "N18.9", {"known_time": -10}),
        (0, "urine", 900),
        (1, "pao2", 40),
    ]
    assert_frame_equal(described(chart, *later, *reversed(replaced))[1], described(chart, *OPERATION)[1])


def test_a_correction_that_came_in_time_counts(chart):
    notes = [(-20, "lvef", 45, {"superseded_time": -9}), (-20, "lvef", 25, {"known_time": -9, "status": "corrected"})]
    notes += [(-20, "wbc", 8, {"superseded_time": -9}), (-20, "wbc", 8, {"known_time": -9, "status": "retracted"})]
    assert described(chart, *notes)[1].select("lvef", "wbc", "transfusion").row(0) == (25, None, "none")


@pytest.mark.parametrize(
    ("notes", "stay", "reason"),
    [
        (
            [BYPASS, (-6, "oxygen_device", "IMV"), (-20, "oxygen_device", "CPAP"), (3, "diagnosis", "A41.9")],
            {"age": 18},
            None,
        ),
        ([BYPASS], {"age": 17}, "younger than 18"),
        ([BYPASS, (-9, "diagnosis", "J80")], {}, "ARDS before"),
        ([], {}, "no cardiopulmonary bypass"),
        ([(-1, "bypass_time", 0)], {}, "no cardiopulmonary bypass"),
        ([BYPASS, (-9, "oxygen_device", "IMV")], {}, "ventilated before"),
        *(([BYPASS, (-9, "diagnosis", code)], {}, "trauma") for code in ("S27.0", "A41.9", "J69.0", "R57.0", "J96.01")),
        ([BYPASS], {"discharge": None}, "still in hospital"),
    ],
)
def test_exclusions(chart, notes, stay, reason):
    row = described(chart, *notes, **stay)[0].with_columns(time="end", label=0)
    applied = [name for name, rule in EXCLUSIONS.items() if row.select(rule).item()]
    assert [name[: len(reason or "")] for name in applied] == ([reason] if reason else [])


@pytest.mark.parametrize(
    ("names", "sides"),
    [
        ({}, {"a": {"train", "test"}, "b": {"external"}, "c": {"train", "test"}}),
        ({"validate": ["c"]}, {"a": {"train", "test"}, "b": {"train", "test"}, "c": {"external"}}),
        ({"train": ["a"], "test": ["c"]}, {"a": {"train"}, "b": {"external"}, "c": {"test"}}),
    ],
)
def test_hospitals_sides(names, sides):
    hospital = ["a"] * 300 + ["b"] * 100 + ["c"] * 50
    cases = pl.DataFrame({"site": "s", "hospital": hospital, "patient_id": [str(i % 449) for i in range(450)]})
    cases = cases.with_columns(label=(pl.int_range(pl.len()) % 5 == 0).cast(float))
    split = assign_sides(cases, SETTINGS, **{"train": [], "validate": [], "test": []} | names).drop_nulls("split")
    assert {name: set(found) for name, found in split.group_by("hospital").agg("split").rows()} == sides
    assert split.n_unique(["patient_id", "split"]) == 449
