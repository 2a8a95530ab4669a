import pytest
from specs import readings, tables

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
    ],
)
def test_a_value_is_converted_by_its_unit(row, concept, value):
    assert readings(row).events.select("concept", "value").row(0) == (concept, pytest.approx(value, rel=1e-3))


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
