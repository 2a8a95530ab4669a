"""Age, sex, outcome and identity, where patients, admissions and merges come in files of their own."""

import polars as pl
import pytest
from lakes import write
from specs import at, tables, tables_of

MAPPING = """
[[encounters]]
files = "people*"
level = "patient"
columns = { birth_time = "born", death_time = "dead" }

[[encounters]]
files = "admissions*"
level = "admission"

[[encounters]]
files = "icu*"
level = "icu"

[[encounters]]
files = "merges*"
level = "merge"

[[events]]
files = "labs*"
columns = { patient_id = "patient_id" }
"""
HEADERS = {
    "people": "patient_id,sex,born,dead",
    "admissions": "admission_id,patient_id,admit_time,discharge_time,died",
    "icu": "admission_id,icu_admit_time,icu_discharge_time",
    "merges": "patient_id,merged_into,recorded_time",
    "labs": "patient_id,time,type,value,unit",
}
ADMITTED, LEFT = "2024-03-01 08:00", "2024-03-05 09:00"


@pytest.fixture
def site(folder):
    def load(mapping=MAPPING, **files):
        usual = {"people": ["p,F,1960-01-01,"], "admissions": [f"a,p,{ADMITTED},{LEFT},"]}
        for name, rows in (usual | {"labs": ["p,2024-03-01 09:00,hr,80,"]} | files).items():
            write(folder, f"{name}.csv", "\n".join([HEADERS[name], *rows, ""]))
        return tables_of(folder, mapping=str(write(folder, "mapping.toml", mapping)), timezone="UTC")

    return load


def facts(found, *columns):
    return found.encounters.sort("encounter_id").select(columns).rows()


def read(field, texts):
    """What each text of one field comes to in the raw log, and the fields that were not understood."""
    stays = pl.DataFrame({field: texts}).with_row_index("encounter_id", 1000)
    blank = {name: None for name in ("age", "sex", "died") if name != field}
    stays = stays.with_columns(
        patient_id="encounter_id", admit_time=pl.lit(ADMITTED), discharge_time=pl.lit(LEFT), **blank
    )
    found = tables(
        "encounter_id,time,type,value,unit\n1000,2024-03-01 09:00,hr,80,\n", stays.write_csv(), timezone="UTC"
    )
    assert found.column("fate") == ["accepted"]
    values = found.encounters.sort("encounter_id")[field]
    return dict(zip(texts, zip(values, found.encounter_rows.sort("line")["unread"], strict=True), strict=True))


@pytest.mark.parametrize(
    ("field", "value", "understood", "texts"),
    [
        ("age", 90, True, ["300", "999", "301.4", "> 89", "90+", "90 or older", "over 89", "≥ 90"]),
        ("age", 90, True, ["89+", ">=89", "89 or older"]),
        ("age", 89, True, ["89", "89 years"]),
        ("age", 0.5, True, ["6 months", "0.5"]),
        ("age", 104, True, ["104", "104 yrs"]),
        ("age", None, True, ["unknown", "Not recorded"]),
        ("age", None, False, ["-1", "1960", "130", "60-69", "adult"]),
        ("sex", "female", True, ["F", "Female", "FEMALE", "woman", "weiblich"]),
        ("sex", "other", True, ["Non-binary", "Indeterminate"]),
        ("sex", None, True, ["U", "Unknown", "Not specified", "Prefer not to say", "?"]),
        ("sex", None, False, ["1", "2", "zebra"]),
        (
            "died",
            True,
            True,
            ["1.0", "Deceased", "EXPIRED", "Death", "Died in ICU", "Non-survivor", "In-hospital death"],
        ),
        ("died", None, False, ["Death not recorded", "Died: No"]),
        ("died", True, True, ["Discharged dead", "Dead/Expired", "Did not survive", "Discharge - deceased"]),
        (
            "died",
            False,
            True,
            ["0", "Discharged home", "Survivor", "Alive at discharge", "Home Health Care", "Hospice"],
        ),
        ("died", False, True, ["Transferred to another hospital", "Left AMA", "No death", "Died after discharge"]),
        ("died", None, True, ["Unknown", "Still admitted", "Still a patient", "Not discharged", "Missing"]),
        ("died", None, False, ["2", "-1", "0.1", "D", "Dead or hospice", "Expired at home", "Transferred to morgue"]),
    ],
)
def test_a_field_is_read_as_it_is_spelt_or_is_null_and_never_costs_the_stay(field, value, understood, texts):
    assert read(field, texts) == dict.fromkeys(texts, (value, None if understood else field))


def test_a_birth_moved_back_gives_90(cases):
    folder = cases / "feeds" / "masked-birth"
    found = tables_of(folder, mapping=str(folder / "mapping.toml"), timezone="UTC")
    assert facts(found, "age") == [(90,), (94,)]


def test_a_death_after_discharge_is_no_death_in_hospital(cases):
    found = tables_of(cases / "formats" / "death-after-discharge", format="omop", timezone="UTC")
    assert facts(found, "died", "discharge_time") == [(False, at(LEFT))]


@pytest.mark.parametrize(
    ("death", "discharge", "stated", "died", "end"),
    [
        ("", LEFT, "", False, LEFT),
        ("", LEFT, "unknown", None, LEFT),
        ("", "", "", None, None),
        ("some day", LEFT, "", None, LEFT),
        (LEFT, LEFT, "", True, LEFT),
        ("2024-03-05 09:01", LEFT, "", False, LEFT),
        ("2024-03-05 09:30", LEFT, "1", True, LEFT),
        ("2024-04-20 12:00", LEFT, "1", False, LEFT),
        ("2024-03-05 07:00", LEFT, "", True, "2024-03-05 07:00"),
        ("2024-03-02 07:00", LEFT, "0", True, "2024-03-02 07:00"),
        ("2024-03-05", LEFT, "", True, LEFT),
        ("2024-03-05", LEFT, "home", False, LEFT),
        ("2024-03-05 00:00:00", LEFT, "", True, LEFT),
        ("2024-03-05 23:59:59", LEFT, "", True, LEFT),
        ("2024-03-06", LEFT, "", False, LEFT),
        ("2024-03-02", LEFT, "", True, "2024-03-03 00:00"),
        ("2024-03-05", "2024-03-05", "", True, "2024-03-06 00:00"),
        ("2024-03-06", "2024-03-05", "", False, "2024-03-06 00:00"),
        ("2024-03-03 12:00", "", "0", True, "2024-03-03 12:00"),
        ("2024-03-03", "", "", True, "2024-03-04 00:00"),
        ("2024-02-01", LEFT, "", None, LEFT),
    ],
)
def test_a_death_decides_the_outcome_and_the_end(site, death, discharge, stated, died, end):
    found = site(people=[f"p,F,1960-01-01,{death}"], admissions=[f"a,p,{ADMITTED},{discharge},{stated}"])
    assert facts(found, "sex", "died", "discharge_time") == [("female", died, end and at(end))]


def test_a_site_that_lists_no_deaths_has_no_outcomes(site):
    assert facts(site(MAPPING.replace(', death_time = "dead"', "")), "died") == [(None,)]


@pytest.mark.parametrize("icu_end", ["", "2024-03-03 18:00"])
def test_no_hour_follows_a_death(site, icu_end):
    found = site(
        people=["p,F,1960-01-01,2024-03-03 12:00"],
        admissions=[f"a,p,{ADMITTED},,", f"b,q,{ADMITTED},,"],
        icu=[f"a,2024-03-02 00:00,{icu_end}"],
        labs=["p,2024-03-03 13:00,diagnosis,J80,icd10", "q,2024-03-09 09:00,hr,80,"],
    )
    assert found.hourly().filter(encounter_id="a#1")["end_time"].max() == at("2024-03-03 12:00")
    assert found.events.filter(text="J80")["encounter_id"].to_list() == ["a#1"]


def test_a_death_belongs_to_no_admission_that_only_lacks_its_discharge(site):
    admissions = ["a,p,2024-01-01 08:00,,", f"b,p,{ADMITTED},{LEFT},"]
    found = site(people=[f"p,F,1960-01-01,{LEFT}"], admissions=admissions)
    assert facts(found, "died", "discharge_time") == [(None, at(LEFT)), (True, at(LEFT))]


def test_merged_patients_are_one_along_a_chain(site):
    found = site(
        people=["p,F,1960-01-01,2024-04-02 08:00", "q,M,1970-01-01,", "r,,1961-01-01,"],
        admissions=[f"a,p,{ADMITTED},{LEFT},", "b,r,2024-04-01 08:00,2024-04-02 08:00,", f"c,s,{ADMITTED},{LEFT},"],
        merges=["q,r,", "p,q,"],
        labs=["q,2024-03-01 09:00,hr,70,", "p,2024-04-01 09:00,hr,80,"],
    )
    assert facts(found, "patient_id", "age", "sex", "died") == [
        ("r", 63, "female", False),
        ("r", 63, "female", True),
        ("s", None, None, None),
    ]
    assert found.events.select("encounter_id", "value").rows() == [("a", 70), ("b", 80)]


@pytest.mark.parametrize(("days", "survivor"), [((1, 2), "p"), ((2, 1), "q")])
def test_of_two_merges_that_contradict_each_other_the_later_stands(site, days, survivor):
    found = site(merges=[f"p,q,2024-03-0{days[0]}", f"q,p,2024-03-0{days[1]}"])
    assert facts(found, "patient_id") == [(survivor,)]


def test_a_visit_inside_a_stay_takes_nothing_from_it(cases):
    found = tables_of(cases / "formats" / "omop-nested-visit", format="omop", timezone="UTC")
    assert found.events.filter(concept="lactate").select("encounter_id", "value").rows() == [
        ("103#1", 2.1),
        ("103#1", 6.4),
    ]


@pytest.mark.parametrize("discharge", [LEFT, ""])
def test_what_happens_during_a_nested_visit_belongs_to_the_stay_too(site, discharge):
    found = site(
        admissions=[f"a,p,{ADMITTED},{discharge},", "b,p,2024-03-02 06:00,2024-03-02 11:00,"],
        labs=["p,2024-03-02 07:00,hr,70,", "p,2024-03-03 07:00,hr,80,"],
    )
    assert found.events.select("encounter_id", "value").rows() == [("a", 70), ("a", 80), ("b", 70)]


def test_an_admission_that_was_never_closed_keeps_nothing_from_a_later_one(site):
    found = site(
        admissions=["a,p,2024-01-01 08:00,,", "b,p,2024-02-01 08:00,2024-02-02 08:00,", f"c,p,{ADMITTED},{LEFT},"],
        labs=["p,2024-03-01 06:00,hr,70,"],
    )
    assert "c" in found.events["encounter_id"]
