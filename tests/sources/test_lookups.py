"""Look-ups whose key is the result of another, as from Clarity's flowsheet rows to their admission."""

import shutil

import pytest
from lakes import backfill, read, write
from specs import at, tables_of

from lungcast.schemas.errors import UnreadableFileError

DICTIONARY = '[[dictionaries]]\nname = "{0}"\nfiles = "{0}*"\n'.format


def looked_up(folder, lookups):
    """The text of one drug whose `code` is 1, where the dictionaries a, b and c lead from 1 to 2, 3 and heparin."""
    write(folder, "encounters.csv", "encounter_id,patient_id,admit_time,age,sex\ne1,p1,2024-03-01 10:00,60,F\n")
    write(folder, "events.csv", "encounter_id,time,code\ne1,2024-03-01 11:00,1\n")
    for name, entry in {"a": "1,2", "b": "2,3", "c": "3,heparin"}.items():
        write(folder, f"{name}_2024-01-01.csv", f"key,value\n{entry}\n")
    events = '[[events]]\nfiles = "events*"\ncolumns = { type.constant = "drug", value = "drug", unit.constant = "" }\n'
    mapping = write(folder, "mapping.toml", "".join(map(DICTIONARY, "abc")) + events + lookups)
    return tables_of(folder, mapping=str(mapping), timezone="UTC").column("text")


def test_look_ups_chain_to_any_depth_in_whatever_order_they_are_written(folder):
    lookups = """lookup.drug = { dictionary = "c", key.sql = "trim(third)" }
        lookup.second = { dictionary = "a", key = "code" }
        lookup.third = { dictionary = "b", key = "second" }"""
    assert looked_up(folder, lookups) == ["heparin"]


def test_a_key_is_the_files_own_column_where_a_look_up_has_the_same_name(folder):
    lookups = 'lookup.code = { dictionary = "a", key = "code" }\nlookup.drug = { dictionary = "a", key = "code" }'
    assert looked_up(folder, lookups) == ["2"]


def test_a_later_file_corrects_an_entry(folder):
    write(folder, "a_2024-03-02.csv", "key,value\n1,aspirin\n")
    write(folder, "a_2024-03-01.csv", "key,value\n1,warfarin\n")
    assert looked_up(folder, 'lookup.drug = { dictionary = "a", key = "code" }') == ["aspirin"]


def test_look_ups_that_wait_for_each_other_are_named(folder):
    lookups = 'lookup.drug = { dictionary = "a", key = "other" }\nlookup.other = { dictionary = "b", key = "drug" }'
    with pytest.raises(UnreadableFileError, match="lead to no column of the file: drug, other"):
        looked_up(folder, lookups)


def test_flowsheet_rows_reach_their_admission(cases):
    folder = cases / "formats/clarity"
    loaded = tables_of(folder, mapping=str(folder / "mapping.toml"))
    pulses = loaded.events.filter(concept="heart_rate").select("encounter_id", "time", "value").rows()
    assert pulses == [
        ("500#1", at("11:00"), 90),
        ("500#2", at("2024-03-05 11:00"), 110),
        ("600#1", at("08:00"), 70),
    ]
    assert loaded.event_rows.drop_nulls("reason")["reason"].to_list() == ["encounter_id is missing"]


def test_each_dictionary_of_a_chain_may_come_on_a_later_night(cases, lake, folder):
    late = ["IP_FLWSHT_REC.csv", "PAT_ENC_HSP.csv"]
    shutil.copytree(cases / "formats/clarity", folder, ignore=shutil.ignore_patterns(*late))
    for name in late:
        backfill(lake, "north", folder)
        assert read(lake, "source_files").filter(status="held")["file"].to_list() == ["IP_FLWSHT_MEAS.csv"]
        shutil.copy(cases / "formats/clarity" / name, folder)
    # The first file in file order is the last to come, and gives way to the entry that is there.
    write(folder, "IP_FLWSHT_REC_2020-01-01.csv", "FSD_ID,INPATIENT_DATA_ID\n72,9002\n")
    assert backfill(lake, "north", folder) == []
    assert set(read(lake, "events")["encounter_id"]) == {"500#1", "500#2", "600#1"}
