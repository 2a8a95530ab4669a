"""Who a FHIR patient is, whether they died, and which of their visits are stays."""

import json

import polars as pl
import pytest
from fhir_resources import PATIENT, coded, event, reading, stay, when
from hourly import task
from specs import at, tables_of

from lungcast.pipelines.tasks.earlier import carried_over, earlier_encounters
from lungcast.pipelines.tasks.hours import Hours
from lungcast.pipelines.tasks.inputs import input_matrix

ICD = "http://hl7.org/fhir/sid/icd-10-cm"
TASK = task(cohort={"icu": False})
APRIL = {"start": when("2024-04-01 10:00"), "end": when("2024-04-01 20:00")}


@pytest.fixture
def case(cases):
    return lambda name: tables_of(cases / "formats" / name, format="fhir", timezone="UTC")


@pytest.fixture
def load(tmp_path):
    def load(*resources):
        (tmp_path / "all.ndjson").write_text("\n".join(map(json.dumps, [reading("hr", "8867-4", 70), *resources])))
        return tables_of(tmp_path, format="fhir", timezone="UTC")

    return load


def facts(found, *columns):
    return found.encounters.sort("encounter_id").select(columns).rows()


def patient(name, saved=None, **links):
    link = [
        {"type": kind.replace("_", "-"), "other": {"reference": f"Patient/{other}"}} for kind, other in links.items()
    ]
    return PATIENT | {"id": name, "link": link} | ({"meta": {"lastUpdated": when(saved)}} if saved else {})


def test_a_death_without_a_date_leaves_the_outcome_unknown(case):
    assert facts(case("fhir-deceased-undated"), "died") == [(None,)]


@pytest.mark.parametrize("death", [{"deceasedBoolean": True}, {"deceasedDateTime": "2024"}])
@pytest.mark.parametrize(("disposition", "died"), [("oth", None), ("home", False), ("exp", True)])
def test_only_the_last_admission_is_in_doubt_and_its_disposition_settles_it(load, death, disposition, died):
    last = stay("last", period=APRIL, hospitalization={"dischargeDisposition": coded(disposition)})
    assert facts(load(PATIENT | death, stay(), last), "died") == [(False,), (died,)]


def test_a_merged_patient_is_one_patient_with_one_death(case):
    found = case("fhir-merged-patient")
    assert facts(found, "encounter_id", "patient_id", "died") == [("enew", "new", False), ("eold", "new", True)]
    assert found.events.filter(concept="lactate")["encounter_id"].to_list() == ["enew"]


@pytest.mark.parametrize(
    ("patients", "survivor"),
    [
        ([patient("p", replaced_by="q")], "q"),
        ([patient("q", replaces="p")], "q"),
        ([patient("p", "12:00"), patient("q", "11:00", replaces="p"), patient("r", "11:00", replaces="q")], "r"),
        ([patient("p", replaced_by="q"), patient("r", replaces="q")], "r"),
        ([patient("p", seealso="q"), patient("q", refer="p")], "p"),
        ([patient("p", "11:00", replaced_by="q"), patient("p", "12:00")], "p"),
        ([patient("p"), patient("q", "11:00", replaces="p"), patient("q", "12:00")], "p"),
    ],
)
def test_links_merge_in_both_directions_until_they_are_taken_back(load, patients, survivor):
    found = load(stay(), *patients)
    assert facts(found, "patient_id", "sex") == [(survivor, "female")]
    assert found.events["encounter_id"].to_list() == ["e"]


def test_clinic_and_emergency_visits_are_no_admissions(case):
    found = case("outpatient-with-hospitalization")
    assert facts(found, "encounter_id") == [("e1",)]
    assert found.events.filter(concept="lactate")["encounter_id"].to_list() == ["e1"]


@pytest.mark.parametrize(
    ("kind", "end", "admitted"),
    [
        ({"code": "EMER"}, "2024-03-02 16:00", False),
        ({"code": "EMER"}, "2024-03-06 10:00", True),
        ({"code": "13", "display": "Outpatient"}, "2024-03-06 10:00", False),
        ({"code": "13"}, "2024-03-01 20:00", True),
    ],
)
def test_hospitalization_makes_an_admission_unless_the_class_says_otherwise(load, kind, end, admitted):
    more = {"class": kind, "period": {"start": when("10:00"), "end": when(end)}}
    found = load(PATIENT, stay(hospitalization={"admitSource": {"text": "Home"}}, **more))
    assert found.encounters.height == admitted


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("1-now-in-icu", "2024-03-04 02:00", None),
        ("2-back-on-ward", "2024-03-04 02:00", "2024-03-06 12:00"),
        ("3-discharged", "2024-03-04 02:00", "2024-03-06 12:00"),
        ("4-export-of-survivor", None, None),
        ("5-export-of-death-in-icu", None, None),
    ],
)
def test_beds_without_periods_date_an_icu_stay_by_their_versions(case, name, start, end):
    found = case(f"location-without-period/{name}")
    assert facts(found, "icu_admit_time", "icu_discharge_time") == [(start and at(start), end and at(end))]
    assert "waiting" not in found.encounter_rows["fate"]


def test_an_icu_stay_lasts_through_changes_of_bed_and_ends_with_the_admission(load):
    def version(saved, status, *places):
        location = [{"location": {"display": place}, "status": "active"} for place in places]
        return stay(saved=saved, status=status, location=location)

    found = load(
        PATIENT,
        version("2024-03-02 08:00", "in-progress", "MICU", "Bed 1"),
        version("2024-03-04 08:00", "in-progress", "MICU", "MICU, bed 2"),
        version("2024-03-07 08:00", "finished", "MICU", "Bed 2"),
    )
    assert facts(found, "icu_admit_time", "icu_discharge_time") == [(at("2024-03-02 08:00"), at("2024-03-06 10:00"))]


def test_a_place_without_an_end_is_left_when_the_next_is_entered(load):
    starts = {"Ward 5": "2024-03-01T10:00:00Z", "MICU": "2024-03-02T10:00:00Z", "Ward 6": "2024-03-03T05:00:00-05:00"}
    location = [{"location": {"display": name}, "period": {"start": start}} for name, start in starts.items()]
    found = load(PATIENT, stay(location=location[::-1]))
    assert facts(found, "icu_admit_time", "icu_discharge_time") == [(at("2024-03-02 10:00"), at("2024-03-03 10:00"))]


def test_a_scan_does_not_end_a_time_in_the_icu(load):
    scan = {"start": "2024-03-02T10:00:00Z", "end": "2024-03-02T10:30:00Z"}
    periods = {"MICU": {"start": "2024-03-01T10:00:00Z"}, "CT": scan}
    location = [{"location": {"display": name}, "period": period} for name, period in periods.items()]
    found = load(PATIENT, stay(location=location, status="in-progress"))
    assert facts(found, "icu_admit_time", "icu_discharge_time") == [(at("2024-03-01 10:00"), None)]


def test_the_present_bed_counts_without_a_period_though_earlier_ones_have_theirs(load):
    ward = {
        "location": {"display": "Ward 3"},
        "period": {"start": "2024-03-01T10:00:00Z", "end": "2024-03-02T10:00:00Z"},
    }
    location, saved = [ward, {"location": {"display": "MICU"}, "status": "active"}], "2024-03-02T10:05:00Z"
    found = load(PATIENT, stay(location=location, status="in-progress") | {"meta": {"lastUpdated": saved}})
    assert facts(found, "icu_admit_time", "icu_discharge_time") == [(at("2024-03-02 10:05"), None)]


def first_hours_with_copd(found):
    """For each stay, the first of its ten first predictions that knows of COPD."""
    encounters, events = (rows.with_columns(site=pl.lit("s"), shard=0) for rows in (found.encounters, found.events))
    for one in encounters.sort("admit_time").iter_slices(1):
        hours = Hours.of(TASK, one, found.hourly().lazy(), events.lazy())
        hours = hours.with_earlier(carried_over(earlier_encounters(one, encounters.lazy()), events.lazy()))
        flags = input_matrix(hours, pl.int_range(10, eager=True).to_numpy(), TASK.inputs, ["has_copd", "sbp"])[:, 0]
        yield flags.argmax() + 1 if flags.any() else None


def test_an_old_problem_belongs_to_the_next_stay(case):
    events = case("problem-list").events.filter(concept="diagnosis")
    assert events.select("encounter_id", "text", "time").rows() == [("e1", "J44.9", at("2015-06-01 00:00"))]


@pytest.mark.parametrize(
    ("dates", "hours"),
    [
        ({"onsetDateTime": "2015-06-01", "recordedDate": "2015-06-03"}, [1, 1]),
        ({"onsetDateTime": "2015-06-01", "recordedDate": when("13:30")}, [4, 1]),
        ({"onsetDateTime": "2015-06-01", "recordedDate": "2024-03-20"}, [None, 1]),
        ({"onsetDateTime": "2015", "saved": "2024-03-20 00:00"}, [None, 1]),
        ({"onsetDateTime": "2015-06-01", "recordedDate": "2024-05-01"}, [None, None]),
    ],
)
def test_a_problem_is_a_comorbidity_from_when_it_was_recorded(load, dates, hours):
    problem = event("Condition", "copd", code=coded("J44.9", system=ICD), encounter=None, **dates)
    assert list(first_hours_with_copd(load(PATIENT, stay(), stay("later", period=APRIL), problem))) == hours


def test_an_old_acute_illness_is_no_diagnosis_of_a_later_stay(load):
    ards = event("Condition", "ards", code=coded("J80", system=ICD), encounter=None, recordedDate="2015-06-01")
    assert load(PATIENT, stay(), ards).event_rows.filter(text="J80")["fate"].to_list() == ["waiting"]


def test_ids_tell_equal_amounts_apart_and_may_repeat_between_types(load):
    now = when("11:00")
    found = load(
        PATIENT,
        stay(),
        *(reading(name, "9187-6", 100, "mL") for name in "ep"),
        event("Procedure", "e", status="completed", code={"text": "Bronchoscopy"}, performedDateTime=now),
        event("Condition", "e", code=coded("J80", system=ICD), recordedDate=now),
        event("MedicationAdministration", "e", medicationCodeableConcept={"text": "Heparin"}, effectiveDateTime=now),
    )
    assert found.events.filter(concept="urine")["value"].sum() == 200
    assert found.events["superseded_time"].to_list() == [None] * 6
