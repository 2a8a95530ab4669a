import numpy as np
import pytest
from specs import readings, tables, tables_of

from lungcast.pipelines.harmonise.events import IMPLAUSIBLE
from lungcast.pipelines.harmonise.numbers import AMBIGUOUS, NOT_A_NUMBER
from lungcast.pipelines.harmonise.vocabulary import IGNORED, NO_UNIT, UNKNOWN_TYPE, UNKNOWN_UNIT
from lungcast.schemas.concepts import CONCEPTS, PAIR_ALIASES, name_key, unit_key


def test_no_name_means_two_concepts_and_no_unit_has_two_factors():
    names = {(name_key(n), c.name) for c in CONCEPTS.values() for n in (c.name, *c.aliases, *c.loinc, *c.relatives)}
    names |= {(name_key(alias), "pair") for alias in PAIR_ALIASES}
    assert len(names) == len(dict(names))
    assert all(len({unit_key(unit) for unit in c.units}) == len(c.units) for c in CONCEPTS.values())


@pytest.mark.parametrize(
    ("row", "concept", "value"),
    [
        ("Temp,98.6,°F", "temperature", 37),
        ("8310-5,310.15,K", "temperature", 37),
        ("CREATININE,88.4,µmol/L", "creatinine", 1),
        ("glucose,5.55,MMOL/L", "glucose", 100),
        ("Urea,60,mg/dL", "bun", 28),
        ("Urea,10,mmol/L", "bun", 28),
        ("Base Deficit,4,mEq/L", "base_excess", -4),
        ("pO2,10,kPa", "pao2", 75),
        ("Mg,2,mEq/L", "magnesium", 2.43),
        ("Hct,0.4,L/L", "hematocrit", 40),
        ("NA,140,mmol/L", "sodium", 140),
        ("weight,154 lb,", "weight", 69.85),
        ("weight,3200,g", "weight", 3.2),
        ("glucose,1.1,g/L", "glucose", 110),
        ("Urea,0.6,g/L", "bun", 28),
        ("creatinine,0.0884,mmol/L", "creatinine", 1),
        ("ALT,500,nkat/L", "alt", 30),
    ],
)
def test_a_value_is_converted_by_its_unit(row, concept, value):
    assert readings(row).events.select("concept", "value").row(0) == (concept, pytest.approx(value, rel=1e-3))


@pytest.mark.parametrize(
    ("name", "value", "spellings"),
    [
        ("temperature", 37, "Deg. C|DegC|ºC|℃|degree Celsius"),
        ("hr", 80, "BPM|beats per minute|{beats}/min|{Beats}/min|{counts}/min|per minute|/mn"),
        ("rr", 18, "br/min|breaths per minute|{breaths}/min"),
        ("sbp", 120, "mm Hg|MMHG|mm/Hg|millimeter mercury column"),
        ("peep", 5, "cm H2O|cmH20|cmH₂O"),
        ("hemoglobin", 10, "gm/dl|GM/DL|g%|g/100 mL|grams per deciliter"),
        ("creatinine", 1, "MG/DL|mg%|mg/dL.|milligram per deciliter"),
        ("sodium", 140, "MEQ/L|mmole/L|mM/L|mval/l|millimole per liter"),
        ("alt", 30, "[IU]/L|Int. Unit/L|unit/L|UI/l|unit per liter"),
        ("platelets", 200, "x10(3)/mcL|X10E3/uL|10³/µL|10^3 cells/uL|K/cu mm|Thousand/uL|THOU/CUMM|G/L|Gpt/l|E9/l"),
        ("rbc", 4.5, "x10(6)/mcL|Million/uL|M/mm3|T/L|x10^12/L"),
        ("ferritin", 90, "mcg/L|microgram per liter|ng/cc"),
        ("ptt", 30, "Sec.|second(s)|SECONDS"),
        ("ph", 7.4, "pH units|(no units)"),
    ],
)
def test_the_usual_spellings_of_a_unit_are_one_unit(name, value, spellings):
    units = spellings.split("|")
    assert readings(*(f"{name},{value},{unit}" for unit in units), timezone="UTC").values() == [value] * len(units)


def test_rare_values_and_common_spellings_are_accepted(cases):
    found = tables_of(cases / "feeds/valid-values", timezone="UTC").values()
    assert found[:10] == pytest.approx([37, 37, 37, 37, 0.21, 79.3787, 10, 16.3, 12000, 2800])


def test_what_patients_have_lived_through_is_accepted_and_what_none_could_is_not():
    rare = {"temp,13.7,C", "temp,46.5,C", "glucose,2656,mg/dL", "sodium,255,", "hb,0.7,g/dL", "creat,46.6,mg/dL"}
    rare |= {"paco2,373,mmHg", "ptt,250,s", "spo2,22,%", "weight,2.8,kg", "height,49,cm", "fio2,20.9,%"}
    assert readings(*rare, timezone="UTC").column("reason") == [None] * len(rare)
    untrue = {"temp,3.6,C", "spo2,0.97,", "hct,0.4,%", "ph,734,", "k,27.5,", "sbp,0,", "weight,0,kg", "creat,88,mg/dL"}
    assert readings(*untrue, timezone="UTC").column("reason") == [IMPLAUSIBLE] * len(untrue)


@pytest.mark.parametrize("written", ["{!r}", "{:.9g}"])
def test_a_bound_that_was_stored_in_32_bits_is_accepted(written):
    bounds = [(c.name, bound, c.unit) for c in CONCEPTS.values() for bound in c.plausible] + [("fio2", 0.21, "")]
    rows = [f"e1,2024-03-01 11:00,{name},{written.format(float(np.float32(x)))},{unit}" for name, x, unit in bounds]
    loaded = tables("\n".join(["encounter_id,time,type,value,unit", *rows, ""]), timezone="UTC")
    assert set(loaded.column("reason")) == {None}


def test_fio2_may_be_a_fraction_or_a_percentage_but_not_a_flow():
    rows = ["0.4,", "40,", "40%,", "40,%", "0.4,%", "1,%", "4,", "1000,", "4,L/min"]
    found = readings(*(f"FiO2,{row}" for row in rows)).values()
    assert found == [0.4, 0.4, 0.4, 0.4, 0.4, 1, IMPLAUSIBLE, IMPLAUSIBLE, UNKNOWN_UNIT]


def test_fahrenheit_under_a_celsius_label_is_rejected_not_clipped():
    assert readings("temperature,98.9,Cel").values() == [IMPLAUSIBLE]


def test_cell_counts_agree_across_spellings_of_the_unit():
    units = ["K/uL", "10*3/uL", "10^9/L", "x10⁹/L", "10E9/l", "furlong", ""]
    assert readings(*(f"WBC,7.5,{unit}" for unit in units)).values() == [7.5] * 5 + [UNKNOWN_UNIT, NO_UNIT]


def test_a_censored_result_keeps_its_bound():
    loaded = readings("troponin_i,<0.01,ng/mL", "glucose,>500,mg/dL", "ast,LESS THAN 10,U/L", "ast,10,U/L")
    assert loaded.values() == [0.01, 500, 10, 10]
    assert loaded.column("bound") == ["<", ">", "<", None]
    assert loaded.column("censored") == [True, True, True, False]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1234.5", "1 234.5", "1,234.5", "1'234.5", "1.2345e3", "+1234.5"], [1234.5] * 6),
        (["7,4", "1,234", "1.234", "1.234,5", "1 234,5"], [7.4, 1.234, 1234, 1234.5, 1234.5]),
        (["7.4", "1,234", "1.234"], [7.4, 1234, 1.234]),
        (["1,234", "0,25 ng/mL", "12"], [1.234, 0.25, 12]),
        (["1,234", "12"], [AMBIGUOUS, 12]),
        (["pending", "inf", "1.2.3", "10-20"], [NOT_A_NUMBER] * 3 + ["value has text after its number"]),
    ],
)
def test_the_column_settles_what_a_separator_means(written, values):
    assert readings(*(f'ferritin,"{text}",ng/mL' for text in written)).values() == values


def test_blood_pressure_is_split_and_can_be_retracted_whole():
    loaded = tables("""
        encounter_id,time,type,value,unit,event_id,status,recorded_time
        e1,2024-03-01 10:10,BP,120/80,mmHg,x,,
        e1,2024-03-01 10:10,BP,,,x,retracted,2024-03-01 11:30
    """)
    assert loaded.hourly().select("sbp", "dbp").rows()[:2] == [(120, 80), (None, None)]


def test_a_mapping_adds_names_units_and_codes():
    mapping = """
        names = { Puls = "heart_rate", Krea = "creatinine", Bett = "ignore" }
        units = { Krea = "umol/L" }
        values.unit = { "Schläge" = "/min" }
    """
    found = readings("puls,70,Schläge", "Krea,176.8,", "Bett,4,", "Zimmer,12,", mapping=mapping).values()
    assert found == [70, 2, IGNORED, UNKNOWN_TYPE]


def test_codes_keep_their_system_and_may_be_undated():
    loaded = tables("""
        encounter_id,time,type,value,unit,end_time
        e1,,diagnosis,j80,ICD-10,
        e1,2024-03-01 11:00,diagnosis,038.9,icd9,
        e1,2024-03-01 11:00,diagnosis,V42.0,,
        e1,2024-03-01 15:00,oxygen_device,IMV,,2024-03-01 10:00
    """)
    assert loaded.events.select("text", "unit", "known_time", "end_time").rows()[1][:3] == ("J80", "icd10", None)
    assert loaded.column("text")[1] == "038.9"
    assert "not icd9, icd10" in loaded.column("reason")[2]
    assert loaded.column("end_time")[3] is None


def test_a_rejected_row_is_kept_as_it_came():
    assert readings("spo2, 7 ,%").column("row") == [
        '{"encounter_id":"e1","time":"2024-03-01 11:00","type":"spo2","value":" 7 ","unit":"%"}'
    ]
