"""Corrections of ICU spells and admissions that have no id."""

import random

import polars as pl
import pytest
from lakes import write
from polars.testing import assert_frame_equal
from specs import MAX_STAY, at, blocks_of, from_file, tables_of

from lungcast.pipelines.harmonise.losses import lost_stays
from lungcast.pipelines.harmonise.resolution import resolve_encounters, without_repeats
from lungcast.pipelines.harmonise.rows import harmonise
from lungcast.pipelines.sources.dictionaries import NO_ENTRIES

MAPPING = """
[[encounters]]
files = "admissions*"
level = "admission"
where.sql = "admit_time != ''"
columns = { birth_time = "born" }
optional = ["born"]
[[encounters]]
files = "admissions*"
level = "admission"
supplement = true
where.sql = "coalesce(admit_time, '') = ''"
[[encounters]]
files = "adt*"
level = "icu"
where.sql = "unit != 'ward'"
[[encounters]]
files = "adt*"
level = "elsewhere"
where.sql = "unit = 'ward'"
[[events]]
files = "events*"
columns = { patient_id = "patient_id" }
"""
EVENTS = "patient_id,time,type,value,unit\na,2024-03-02 12:00,hr,80,\n"
ADMISSIONS = "admission_id,patient_id,admit_time\n" + "".join(f"{n},{n},2024-03-01 08:00\n" for n in "abc")
NOTHING = pl.Series(dtype=pl.String)


def written(time):
    """A day of March and its hour, as 3.10."""
    return "" if time == "-" else "2024-03-{:02} {:02}:00".format(*map(int, time.split(".")))


def moments(*periods):
    return [tuple(at(written(time)) if time != "-" else None for time in period.split()) for period in periods]


def adt(night, header="admission_id,unit,icu_admit_time,icu_discharge_time", line="{},{},{},{}"):
    rows = [row.split() for row in night.split(",")]
    return "\n".join([header, *(line.format(who, unit, *map(written, times)) for who, unit, *times in rows), ""])


def load(folder, files, mapping=MAPPING):
    for name, text in ({"events.csv": EVENTS} | files).items():
        write(folder, name, text)
    return tables_of(folder, mapping=str(write(folder, "mapping.toml", mapping)), timezone="UTC")


def spells(folder, *nights):
    return load(folder, {"admissions.csv": ADMISSIONS} | {f"adt{n}.csv": adt(rows) for n, rows in enumerate(nights)})


def stays(tables, admission="a"):
    found = tables.encounters.filter(admission_id=admission).sort("icu_admit_time")
    return found.select("icu_admit_time", "icu_discharge_time").rows()


@pytest.mark.parametrize(
    ("nights", "expected"),
    [
        (["a icu 1.10 6.10", "a icu 1.14 6.10"], ["1.14 6.10"]),
        (["a icu 1.10 -", "a icu 1.14 -"], ["1.14 -"]),
        (["a icu 1.10 -", "a icu 1.09 3.10"], ["1.09 3.10"]),
        (["a icu 1.10 6.10", "a ward 1.10 6.10"], ["- -"]),
        (["a icu 1.10 6.10", "a ward 1.10 6.10", "a icu 1.10 6.10"], ["1.10 6.10"]),
        (["a icu 1.10 6.10", "a ward 4.10 8.10"], ["1.10 4.10"]),
        (["a icu 1.10 6.10", "a ward 1.08 1.12"], ["1.12 6.10"]),
        (["a icu 1.10 2.10", "a ward 1.08 4.10,a icu 4.10 5.10"], ["4.10 5.10"]),
        # Only a full export can move a spell without saying where the patient was instead.
        (
            ["a icu 1.10 2.10,b icu 1.10 2.10,c icu 1.10 2.10", "a icu 4.10 5.10,b icu 1.10 2.10,c icu 1.10 2.10"],
            ["4.10 5.10"],
        ),
        (
            ["a icu 1.10 2.10,b icu 1.10 -,c icu 1.10 -", "a icu 4.10 5.10,b icu 1.10 4.10,c icu 1.10 4.10"],
            ["1.10 2.10", "4.10 5.10"],
        ),
        (["a icu 1.10 2.10", "a ward 2.10 4.10", "a icu 4.10 5.10"], ["1.10 2.10", "4.10 5.10"]),
        (["a icu 1.10 2.10,a icu 2.10 3.10,a icu 3.10 4.10", "a icu 2.10 3.10,a icu 3.10 4.10"], ["1.10 4.10"]),
        (["a icu 1.10 3.11", "a icu 3.10 5.10"], ["1.10 5.10"]),
        (["a icu 1.10 -", "a cardiac 1.14 3.10"], ["1.10 3.10"]),
        (["a icu 1.10 -", "a ward 3.10 -"], ["1.10 3.10"]),
        (["a icu 1.10 6.10", "a ward 3.10 3.12"], ["1.10 6.10"]),
        (["a icu 1.10 6.10,a ward 1.08 9.10"], ["1.10 6.10"]),
    ],
)
def test_a_later_file_replaces_the_spells_of_its_period_and_no_others(folder, nights, expected):
    tables = spells(folder, *nights)
    assert stays(tables) == moments(*expected)
    assert set(tables.encounter_rows["fate"]) <= {"accepted", "duplicates"}
    assert tables.events.height


def test_recorded_times_decide_before_file_order(folder):
    header = "admission_id,unit,icu_admit_time,icu_discharge_time,recorded_time"
    files = {
        "adt1.csv": adt("a icu 1.14 6.10 8.10", header, "{},{},{},{},{}"),
        "adt2.csv": adt("a icu 1.10 6.10 7.10", header, "{},{},{},{},{}"),
    }
    tables = load(folder, {"admissions.csv": ADMISSIONS} | files)
    assert stays(tables) == moments("1.14 6.10")
    assert tables.encounter_rows.filter(level="icu").sort("file")["fate"].to_list() == ["accepted", "duplicates"]


@pytest.mark.parametrize("seed", range(8))
def test_leaving_out_repeats_changes_no_stay(folder, seed):
    pick = random.Random(seed).choice
    kinds = ["icu 1.10 2.10", "icu 1.10 2.10", "icu 1.14 2.10", "icu 1.10 -", "icu 4.10 5.10", "ward 1.12 3.10"]
    spells(folder, *(",".join(f"{who} {pick(kinds)}" for who in "abc") for _ in range(8)))
    blocks, mapping = blocks_of(folder, mapping=str(folder / "mapping.toml"), timezone="UTC")
    found = [(name, harmonise(raw, name, mapping, NO_ENTRIES)) for name, raw in blocks if name != "events.csv"]
    rows = pl.concat(from_file(kinds["encounters"], name) for name, kinds in found)
    whole, lean = (resolve_encounters(some, "site", mapping, MAX_STAY)[0] for some in (rows, without_repeats(rows)))
    assert_frame_equal(lean.drop("index", "end"), whole.drop("index", "end"), check_row_order=False)


@pytest.mark.parametrize(
    ("nights", "expected", "lost"),
    [
        (["1.10 6.10", "1.14 6.10"], ["1.14 6.10"], 0),
        (["1.10 -", "1.09 6.10"], ["1.09 6.10"], 0),
        (["1.10 6.10", "4.10 6.10"], ["4.10 6.10"], 1),
        (["1.10 3.10", "3.10 6.10"], ["1.10 3.10", "3.10 6.10"], 0),
        (["1.10 -,- 6.10", "2.08 -,- 6.10"], ["2.08 6.10"], 0),
        (["1.10 -,- 3.10", "1.10 -,- 6.10"], ["1.10 6.10"], 0),
        (["1.10 -,- 3.10", "- 9.10"], ["1.10 3.10"], 0),
    ],
)
def test_a_corrected_admission_is_one_and_is_lost_only_with_its_days(folder, nights, expected, lost):
    found = []
    for n, night in enumerate(nights):
        rows = ",".join(f"a - {period}" for period in night.split(","))
        text = adt(rows, "patient_id,admit_time,discharge_time", "{0},{2},{3}")
        found.append(load(folder, {f"admissions{n}.csv": text}).encounters)
    assert found[-1].sort("admit_time").select("admit_time", "discharge_time").rows() == moments(*expected)
    assert lost_stays(*found, NOTHING).total() == lost


def test_a_stay_that_becomes_a_plain_admission_is_not_lost(folder):
    before, now = spells(folder, "a icu 1.10 6.10"), spells(folder, "a icu 1.10 6.10", "a ward 1.10 6.10")
    assert now.events["encounter_id"].to_list() == ["a"]
    assert not lost_stays(before.encounters, now.encounters, NOTHING)
    assert lost_stays(before.encounters, now.encounters.filter(pl.col("admission_id") != "a"), NOTHING).total() == 1


def test_a_placeholder_birth_is_a_mask(folder):
    rows = "".join(f"{who},2024-03-01 08:00,{born}-01-01\n" for who, born in zip("ab", (1900, 1920), strict=True))
    tables = load(folder, {"admissions.csv": "patient_id,admit_time,born\n" + rows})
    assert tables.encounters.sort("patient_id")["age"].to_list() == [90, 104]


def test_clif_takes_a_later_adt(folder):
    header = "hospitalization_id,location_category,in_dttm,out_dttm,hospital_id"
    files = {
        "clif_hospitalization.csv": "patient_id,hospitalization_id,admission_dttm,discharge_dttm,age_at_admission,"
        "discharge_category\n" + "".join(f"{n},{n},2024-03-01 08:00,2024-03-09 08:00,70,Home\n" for n in "ab"),
        "clif_vitals.csv": "hospitalization_id,recorded_dttm,vital_category,vital_value\na,2024-03-02 08:00,map,80\n",
        "2024-03-10/clif_adt.csv": adt("a icu 1.10 6.10,b icu 1.10 6.10", header, "{},{},{},{},H"),
        "2024-03-11/clif_adt.csv": adt("a icu 1.14 6.10,b ward 1.10 6.10", header, "{},{},{},{},H"),
    }
    for name, text in files.items():
        write(folder, name, text)
    tables = tables_of(folder, format="clif", timezone="UTC")
    assert stays(tables) + stays(tables, "b") == moments("1.14 6.10", "- -")
