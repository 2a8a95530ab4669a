"""What each format's own conventions mean: ongoing stays, outcomes, orders, names, and sources of equal amounts."""

import shutil
from datetime import datetime, timedelta

import polars as pl
import pytest
from lakes import write
from sources import story
from specs import at, tables_of

from lungcast.pipelines.meds import meds_rows, with_subjects

VISIT = "visit_occurrence_id,person_id,visit_concept_id,visit_start_date,visit_end_date,visit_end_datetime"
DETAIL = (
    "visit_occurrence_id,person_id,visit_detail_concept_id,visit_detail_start_date,visit_detail_end_date,"
    "visit_detail_end_datetime"
)
MEASUREMENT = (
    "person_id,measurement_concept_id,measurement_date,value_as_number,unit_source_value,measurement_source_value"
)


@pytest.fixture
def load(cases, folder):
    """The tables of a case, in which the given files are written, or removed if they are None."""

    def tables(case, format, mapping=None, **files):
        shutil.copytree(cases / case, folder, dirs_exist_ok=True)
        for name, text in files.items():
            write(folder, f"{name}.csv", f"{text}\n") if text else (folder / f"{name}.csv").unlink()
        mapping = mapping and str(write(folder, "mapping.toml", mapping))
        return tables_of(folder, format=format, mapping=mapping, timezone="UTC")

    return tables


def ends(tables):
    return tables.encounters.sort("encounter_id").select("discharge_time", "icu_discharge_time", "died").rows()


def values(tables, concept, column="value"):
    return sorted(tables.events.filter(concept=concept)[column])


def meds(folder, rows):
    """One subject's admission, with these rows of minutes after ICU admission, code, number and text."""
    stay = [(-9e6, "MEDS_BIRTH", None, None), (-60, "HOSPITAL_ADMISSION", None, None)]
    rows = [(1, story.minutes(minute), *rest) for minute, *rest in stay + rows]
    story.save(folder, "data/train/0.parquet", "subject_id time code numeric_value text_value", rows)
    return folder


# OMOP


def test_omop_a_visit_of_the_type_still_patient_is_open(load):
    assert ends(load("formats/omop-still-patient", "omop")) == [(None, None, None)]


@pytest.mark.parametrize(
    ("column", "visit"),
    [
        ("discharged_to_concept_id", "2024-03-03,,32220"),
        ("discharge_to_source_value", "2024-03-03,,Still a Patient"),
        ("visit_type_concept_id", "2099-12-31,,32817"),
        ("visit_type_concept_id", "9999-12-31,9999-12-31 00:00:00,32817"),
        ("visit_type_concept_id", ",,32817"),
    ],
)
def test_omop_the_other_marks_of_an_ongoing_visit(load, column, visit):
    visits = f"{VISIT},{column}\n101,1,32037,2024-03-01,{visit}"
    assert ends(load("formats/omop-still-patient", "omop", visit_occurrence=visits)) == [(None, None, None)]


@pytest.mark.parametrize(("left", "expected"), [("03 10:00:00", None), ("03 08:00:00", at("2024-03-03 08:00"))])
def test_omop_details_date_the_icu_stay_and_one_that_ends_with_an_ongoing_visit_is_open(load, left, expected):
    details = f"{DETAIL}\n101,1,32037,2024-03-02,2024-03-03,2024-03-{left}"
    stays = load("formats/omop-still-patient", "omop", visit_detail=details).encounters
    assert stays.select("icu_admit_time", "icu_discharge_time").rows() == [(at("2024-03-02 00:00"), expected)]


@pytest.mark.parametrize(
    ("place", "deaths", "died"),
    [(0, None, None), (0, "person_id,death_date\n9,2020-01-01", False), (581476, None, False), (4216643, None, True)],
)
def test_omop_survival_needs_a_destination_or_an_export_that_has_deaths(load, place, deaths, died):
    visits = f"{VISIT},discharged_to_concept_id\n101,1,9201,2024-03-01,2024-03-03,,{place}"
    loaded = load("formats/omop-still-patient", "omop", visit_occurrence=visits, **{"death": deaths} if deaths else {})
    assert loaded.encounters["died"].to_list() == [died]


def test_omop_a_person_without_a_year_of_birth_keeps_their_sex(load):
    people = "person_id,gender_concept_id,year_of_birth,race_concept_id\n1,8532,,0"
    stays = load("formats/omop-still-patient", "omop", person=people).encounters
    assert stays.select("sex", "age").rows() == [("female", None)]


@pytest.mark.parametrize("files", [{}, {"concept": None}])
def test_omop_a_sites_name_counts_with_or_without_the_vocabulary_and_a_prescription_is_no_drug(load, files):
    loaded = load("formats/omop-with-concept", "omop", 'names.omop3011424 = "glucose"', **files)
    assert (values(loaded, "glucose"), values(loaded, "heart_rate"), values(loaded, "medication")) == ([130], [80], [])


@pytest.mark.parametrize("name", ["omop3027018", "8867-4", "Palpated"])
def test_omop_a_site_overrules_the_format_by_any_of_a_rows_names(load, name):
    rows = f"{MEASUREMENT}\n1,3027018,2024-03-02,20,/min,Palpated\n1,3020399,2024-03-02,500,mg/dL,Glucose"
    loaded = load("formats/omop-with-concept", "omop", f'names.{name} = "resp_rate"', measurement=rows)
    assert loaded.events.select("concept", "value").rows() == [("resp_rate", 20)]


def test_omop_only_administrations_are_drugs_given(load):
    header = "person_id,drug_concept_id,drug_exposure_start_date,drug_exposure_end_date,drug_type_concept_id"
    kinds = {32818: "given", 32817: "unspecified", 32833: "order", 32825: "dispensed", 38000177: "written"}
    rows = [f"1,0,2024-03-02,2024-03-02,{kind},{name}" for kind, name in kinds.items()]
    loaded = load("formats/omop-with-concept", "omop", drug_exposure="\n".join([f"{header},drug_source_value", *rows]))
    assert values(loaded, "medication", "text") == ["given", "unspecified"]


# MEDS


def test_meds_the_current_mimic_etl_gives_its_labs(load):
    found = load("formats/meds-etl-0.1", "meds").events.select("concept", "value").rows()
    assert dict(found) == {"heart_rate": 88, "creatinine": 2.4, "lactate": 4, "platelets": 90, "sodium": 139}


def test_meds_a_gas_counts_if_the_specimens_stored_just_before_it_are_arterial(folder):
    kinds = {0: "ART.", 60: "VEN.", 120: "ART.", 121: "MIX.", 183: "ART."}
    rows = [(minute, "LAB//RESULT//52033//UNK", None, kind) for minute, kind in kinds.items()]
    gases = {1: 91.0, 62: 41.0, 122: 42.0, 187: 92.0, 300: 43.0}
    rows += [(minute, "LAB//RESULT//50821//mm Hg", value, None) for minute, value in gases.items()]
    assert values(tables_of(meds(folder, rows), format="meds", timezone="UTC"), "pao2") == [91, 92]


@pytest.mark.parametrize("name", ["LAB//Strip//mg/dL", "Strip", "2340-8"])
def test_meds_a_sites_name_counts_though_the_code_has_a_parent(folder, name):
    meds(folder, [(5, "LAB//Strip//mg/dL", 130.0, None)])
    story.save(folder, "metadata/codes.parquet", "code parent_codes", [("LAB//Strip//mg/dL", ["LOINC/2340-8"])])
    mapping = str(write(folder, "mapping.toml", f'names."{name}" = "glucose"'))
    assert values(tables_of(folder, format="meds", mapping=mapping, timezone="UTC"), "glucose") == [130]


@pytest.mark.parametrize(("place", "died"), [("UNK", None), ("HOSPICE", False), ("DIED", True)])
def test_meds_without_any_death_shows_no_survival(folder, place, died):
    meds(folder, [(5, "LAB//220045//bpm", 80.0, None), (900, f"HOSPITAL_DISCHARGE//{place}", None, None)])
    assert tables_of(folder, format="meds", timezone="UTC").encounters["died"].to_list() == [died]


def test_meds_an_export_reads_back_equal_amounts_and_an_unknown_outcome(load, tmp_path):
    admissions = "subject_id,hadm_id,admittime,dischtime,deathtime,hospital_expire_flag\n"
    admissions += "1,10,2024-03-01 00:00,2024-03-02 00:00,,\n2,20,2024-03-01 00:00,2024-03-02 00:00,,1"
    sent = load("feeds/equal-amounts", "mimic4", admissions=admissions)
    (tmp_path / "out/data").mkdir(parents=True)
    rows = meds_rows(
        with_subjects(sent.encounters), sent.events.with_columns(pl.col("concept").cast(pl.String), site=pl.lit("site"))
    )
    rows.write_parquet(tmp_path / "out/data/0.parquet")
    back = tables_of(tmp_path / "out", format="meds", timezone="UTC")
    assert back.encounters.sort("patient_id")["died"].to_list() == [None, True]
    assert (values(back, "urine"), values(back, "transfusion", "dose")) == ([100, 100, 100, 300], [350, 350])


# CLIF


def test_clif_output_is_read_under_either_name_of_its_volume(load):
    assert values(load("formats/clif-3-output", "clif"), "urine") == [120]
    header = "hospitalization_id,recorded_dttm,output_category,output_group,output_volume"
    rows = f"{header}\n7,2024-03-01 11:00:00+00:00,urethral,urine,90\n7,2024-03-01 11:00:00+00:00,emesis,gi,50"
    assert values(load("formats/clif-3-output", "clif", clif_output=rows), "urine") == [90]


@pytest.mark.parametrize(
    ("category", "end"), [("Still Admitted", None), ("still_admitted", None), ("missing", at("2024-03-05 10:00"))]
)
def test_clif_still_admitted_is_open_and_a_missing_outcome_is_null(load, category, end):
    span = "2024-03-01 10:00:00+00:00,2024-03-05 10:00:00+00:00"
    header = "patient_id,hospitalization_id,admission_dttm,discharge_dttm,age_at_admission,discharge_category"
    moves = f"hospitalization_id,hospital_id,in_dttm,out_dttm,location_category\n7,h,{span},icu"
    loaded = load(
        "formats/clif-3-output", "clif", clif_hospitalization=f"{header}\n1,7,{span},60,{category}", clif_adt=moves
    )
    assert ends(loaded) == [(end, end, None)]


def test_clif_other_fluids_are_not_blood(load):
    header = "hospitalization_id,lab_collect_dttm,lab_result_dttm,lab_category,reference_unit,lab_value"
    results = ["100,bmp,plasma_blood", "101,poc,", "30,pleural_fluid_panel,", "500,misc,urine"]
    rows = [f"7,2024-03-01 11:00:00+00:00,2024-03-01 12:00:00+00:00,glucose,mg/dl,{result}" for result in results]
    labs = "\n".join([f"{header},lab_order_category,lab_specimen_category", *rows])
    assert values(load("formats/clif-3-output", "clif", clif_labs=labs), "glucose") == [100, 101]


# eICU


def eicu(folder, end, **files):
    header = (
        "patientunitstayid,uniquepid,patienthealthsystemstayid,hospitalid,gender,age,ethnicity,unittype,"
        "admissionweight,admissionheight,hospitaladmitoffset,unitdischargeoffset,hospitaldischargeoffset,"
        "unitdischargestatus,hospitaldischargestatus"
    )
    for name, text in {"patient": f"{header}\n1,p,a,h,Male,> 89,,MICU,80,,-60,{end}", **files}.items():
        write(folder, f"{name}.csv", f"{text}\n")
    return tables_of(folder, format="eicu")


def test_eicu_a_stay_without_an_end_is_open_and_a_death_in_the_unit_is_one_in_hospital(folder):
    assert ends(eicu(folder, ",,,")) == [(None, None, None)]
    end = at(str(datetime(2000, 1, 1) + timedelta(minutes=90)))
    assert ends(eicu(folder, "90,90,Alive,")) == [(end, end, None)]
    assert ends(eicu(folder, "90,90,Expired,")) == [(end, end, True)]


# Equal amounts from two sources both count, and a repeat from one does not.


def test_mimic4_two_drains_and_two_units_of_blood(load):
    loaded = load("feeds/equal-amounts", "mimic4")
    assert (values(loaded, "urine"), values(loaded, "transfusion", "dose")) == ([100, 100, 100, 300], [350, 350])


def test_mimic4_two_administrations(load):
    rows = [f"1,10,{number},2024-03-01 04:00,2024-03-01 04:00,Morphine,Administered" for number in (1, 2, 2)]
    given = "\n".join(["subject_id,hadm_id,emar_seq,charttime,storetime,medication,event_txt", *rows])
    assert values(load("feeds/equal-amounts", "mimic4", emar=given), "medication", "text") == ["Morphine"] * 2


def test_omop_two_drains(load):
    rows = [f"1,3014315,2024-03-02,100,mL,{source}" for source in ("left", "right", "right")]
    measured = "\n".join([MEASUREMENT, *rows])
    loaded = load("formats/omop-with-concept", "omop", 'names.omop3014315 = "urine"', measurement=measured)
    assert values(loaded, "urine") == [100, 100]


def test_clif_two_drains_and_two_orders(load):
    when = "7,2024-03-01 11:00:00+00:00"
    drains = [f"{when},{side},nephrostomy,urine,100" for side in ("left", "right", "right")]
    doses = [f"{when},{order},morphine,{dose},mg" for order, dose in ((1, 2), (2, 2), (2, 2), (2, 4))]
    loaded = load(
        "formats/clif-3-output",
        "clif",
        clif_output="\n".join(
            ["hospitalization_id,recorded_dttm,output_name,output_category,output_group,output_value", *drains]
        ),
        clif_medication_admin_intermittent="\n".join(
            ["hospitalization_id,admin_dttm,med_order_id,med_category,med_dose,med_dose_unit", *doses]
        ),
    )
    assert (values(loaded, "urine"), values(loaded, "medication", "dose")) == ([100, 100], [2, 2, 4])


def test_eicu_two_drains(folder):
    rows = [f"1,60,60,{label},100" for label in ("Urine", "Foley cath", "Foley cath")]
    header = "patientunitstayid,intakeoutputoffset,intakeoutputentryoffset,celllabel,cellvaluenumeric"
    assert values(eicu(folder, "900,900,,", intakeOutput="\n".join([header, *rows])), "urine") == [100, 100]


def test_meds_two_drains(folder):
    rows = [(5, f"SUBJECT_FLUID_OUTPUT//{item}//ml", 100.0, None) for item in (226564, 226565, 226565)]
    assert values(tables_of(meds(folder, rows), format="meds", timezone="UTC"), "urine") == [100, 100]
