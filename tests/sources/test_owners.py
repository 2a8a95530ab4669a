"""Whose rows are, where their ids are looked up or have lost their zeros."""

import shutil
from dataclasses import replace
from functools import partial

import polars as pl
import pytest
from lakes import write
from specs import blocks_of

from lungcast.pipelines.sources.dictionaries import entries_in, values_of
from lungcast.pipelines.sources.identifiers import keyed_hash
from lungcast.pipelines.sources.owners import Owners, padded_width
from lungcast.pipelines.sources.traces import Forgotten, encounters_of, keys_of, without


def left(folder, patient, widths=None, **options):
    """The rows of each file once the patient is forgotten. Files are in the order of their names."""
    blocks, mapping = blocks_of(folder, **options)
    blocks = [(name, raw, mapping.sources_of(name)) for name, raw in sorted(blocks, key=lambda block: block[0])]
    owners = Owners(
        partial(values_of, [entries_in(raw, name, mapping).lazy() for name, raw, _ in blocks]), widths or {}
    )
    gone = Forgotten(frozenset({keyed_hash("salt", patient)}), frozenset(), "salt")
    for _, raw, sources in blocks * 4:
        found = encounters_of(raw, sources, gone, owners) | keys_of(raw, sources, mapping, gone, owners)
        gone = replace(gone, encounters=gone.encounters | found)
    known = pl.Series(["600", "Z2"]).clone
    return {name: without(raw, sources, mapping, gone, known, owners) for name, raw, sources in blocks}


@pytest.fixture
def clarity(folder, cases):
    shutil.copytree(cases / "formats/clarity", folder)
    return partial(left, folder, "Z1", mapping=str(folder / "mapping.toml"))


def test_the_latest_entry_says_whose_a_key_is(folder, clarity):
    write(folder, "IP_FLWSHT_REC_2.csv", "FSD_ID,INPATIENT_DATA_ID\n72,9002\n73,9001\n")
    rows = clarity()
    assert rows["IP_FLWSHT_MEAS.csv"]["FSD_ID"].to_list() == ["72", "74"]
    assert rows["IP_FLWSHT_REC.csv"].is_empty()
    assert rows["IP_FLWSHT_REC_2.csv"]["FSD_ID"].to_list() == ["72"]
    assert rows["CLARITY_DEP.csv"].height == 4


def test_a_key_is_not_taken_for_an_encounter_of_the_same_number(folder, clarity):
    write(folder, "IP_FLWSHT_REC_2.csv", "FSD_ID,INPATIENT_DATA_ID\n600,9001\n500,9002\n")
    rows = clarity()
    assert rows["IP_FLWSHT_REC_2.csv"]["FSD_ID"].to_list() == ["500"]
    assert rows["PAT_ENC_HSP.csv"]["PAT_ENC_CSN_ID"].to_list() == ["600"]


def test_an_encounter_may_look_up_its_patient(folder):
    mapping = """
        timezone = "UTC"
        [[dictionaries]]
        name = "people"
        files = "people*"
        [[encounters]]
        files = "stays*"
        lookup.who = { dictionary = "people", key = "card" }
        columns = { patient_id.sql = "'P' || who" }
    """
    write(folder, "people.csv", "key,value\n1,2\n2,1\n")
    write(folder, "stays.csv", "encounter_id,card,admit_time,age,sex\nA,1,2024-03-01,60,F\nB,2,2024-03-01,60,F\n")
    rows = left(folder, "P1", mapping=str(write(folder, "mapping.toml", mapping)))
    assert rows["stays.csv"]["encounter_id"].to_list() == ["A"]
    assert rows["people.csv"]["key"].to_list() == ["1"]


@pytest.mark.parametrize(
    ("published", "sent", "patient", "kept"),
    [
        ("007 008 123", "7 8 70", "007", "8 70"),
        ("007 008", "7 8", "7", "8"),
        # The site has both, or has other short ids, or pads none, or the file has kept its zeros.
        ("007 7", "7 8", "007", "7 8"),
        ("007 12", "7 8", "007", "7 8"),
        ("123 P1", "7 8", "007", "7 8"),
        ("P1", "7 8", "007", "7 8"),
        ("007 008", "7 008", "007", "7 008"),
    ],
)
def test_seven_is_007_only_where_it_can_be_nobody_else(folder, published, sent, patient, kept):
    stays = "".join(f"E{one},{one},2024-03-01,60,F\n" for one in sent.split())
    write(folder, "encounters.csv", "encounter_id,patient_id,admit_time,age,sex\n" + stays)
    width = padded_width(pl.Series(published.split()))
    rows = left(folder, patient, width and {"patient_id": width}, timezone="UTC")
    assert rows["encounters.csv"]["patient_id"].to_list() == kept.split()
