"""A file as people really save it gives the same rows as a clean one, or a message that names the cause."""

import bz2
import gzip
import io
import lzma

import polars as pl
import pyarrow as pa
import pytest
from lakes import write
from specs import STAY, at, tables_of

from lungcast.schemas.errors import UnreadableFileError

CLEAN = """encounter_id,time,type,value,unit
e1,2024-03-01 11:00,temperature,37.5,°C
e1,2024-03-01 12:00,medication,"heparin, low dose",
e1,2024-03-01 13:00,heart_rate,80,/min
"""
EXPECTED = [
    ("heart_rate", at("13:00"), 80, None),
    ("medication", at("12:00"), None, "heparin, low dose"),
    ("temperature", at("11:00"), 37.5, None),
]
FRAME = pl.read_csv(CLEAN.encode())


def parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


SAVED = {
    "bom": ("events.csv", CLEAN.encode("utf-8-sig")),
    "utf-16 with tabs": ("events.txt", FRAME.write_csv(separator="\t").encode("utf-16")),
    "windows lines": ("EVENTS.CSV", CLEAN.replace("\n", "\r\n").encode()),
    "semicolons": ("events.csv", FRAME.write_csv(separator=";").replace("37.5", "37,5").encode()),
    "title": ("events.csv", f"Export of ward 4,,\n\n{CLEAN}".encode()),
    "blank rows": ("events.csv", CLEAN.replace("\ne1", "\n\n,,,,\n  \ne1").encode()),
    "header case": ("events.csv", CLEAN.replace("encounter_id,time", " Encounter ID ,TIME").encode()),
    "empty columns": ("events.csv", CLEAN.replace("\n", ",,\n").encode()),
    "short rows": ("events.csv", CLEAN.replace(",\n", "\n").encode()),
    "no last line break": ("events.csv", CLEAN.strip().encode()),
    "gzip, nested": ("2024/03/events-1.csv.gz", gzip.compress(CLEAN.encode())),
    "bzip2": ("events.csv.bz2", bz2.compress(CLEAN.encode())),
    "xz": ("events.csv.xz", lzma.compress(CLEAN.encode())),
    "zstd": ("events.jsonl.zst", pa.compress(FRAME.write_ndjson().encode(), "zstd", asbytes=True)),
    "json lines": ("events.jsonl", FRAME.write_ndjson().replace('"80"', "80").replace(":null", ": NaN").encode()),
    "parquet": ("events.parquet", parquet(FRAME.with_columns(pl.col("time").str.to_datetime(time_unit="ns")))),
}
REFUSED = {
    "empty": ("events.csv", b"", "is empty"),
    "no unit column": ("events.csv", CLEAN.replace("unit", "u").encode(), "no column unit"),
    "two value columns": ("events.csv", CLEAN.replace("\n", ",Value\n").encode(), "2 columns called value"),
    "windows-1252": ("events.csv", CLEAN.encode("cp1252"), "encoding"),
    "cut in a row": ("events.csv", CLEAN[:-9].encode(), "cut off"),
    "cut gzip": ("events.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut off"),
    "cut parquet": ("events.parquet", parquet(FRAME)[:-20], "cut off"),
    "cut json": ("events.jsonl", FRAME.write_ndjson().encode()[:-20], "cut off"),
    "open quote": ("events.csv", CLEAN.replace('dose"', "dose").encode(), "quotation mark"),
    "open quote at the end": (
        "events.csv",
        CLEAN.replace('"', "").replace(", low", "").replace("°", '"').encode(),
        "quotation",
    ),
    "7-zip": ("events.7z", b"7z", "Save it as CSV"),
    "cut zstd": ("events.csv.zst", pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-9], "cut off"),
    "no bzip2": ("events.csv.bz2", CLEAN.encode(), "damaged"),
}


def load(folder, name, content, **options):
    write(folder, "encounters.csv", STAY)
    write(folder, name, "").write_bytes(content)
    return tables_of(folder, timezone="UTC", **options)


def rows(loaded):
    assert set(loaded.column("fate")) == {"accepted"}
    return loaded.events.select("concept", "time", "value", "text").rows()


@pytest.mark.parametrize("form", SAVED)
def test_it_reads_like_the_clean_file(tmp_path, form):
    assert rows(load(tmp_path, *SAVED[form])) == EXPECTED


@pytest.mark.parametrize("form", REFUSED)
def test_it_is_refused_with_the_cause(tmp_path, form):
    name, content, cause = REFUSED[form]
    with pytest.raises(UnreadableFileError, match=cause):
        load(tmp_path, name, content)


def test_a_mapping_names_an_older_encoding(tmp_path):
    mapping = str(write(tmp_path, "mapping.toml", 'encoding = "cp1252"'))
    assert rows(load(tmp_path, "events.csv", CLEAN.encode("cp1252"), mapping=mapping)) == EXPECTED


def test_a_row_with_too_many_fields_is_rejected_under_its_own_number(tmp_path):
    loaded = load(tmp_path, "events.csv", ("Title\n\n" + CLEAN.replace('"', "").replace("dose,", "dose,mg")).encode())
    assert loaded.values() == [37.5, "row has more fields than the header", 80]


def test_a_mapping_describes_files_of_any_layout(tmp_path):
    write(tmp_path, "Visits.csv", "Visit;MRN;In;Born;Sex\n7;p1;01.03.2024 10:00;1960;2\n")
    write(tmp_path, "deaths.csv", "Visit,Dead\n7,yes\n8,no\n")
    write(
        tmp_path,
        "monitor_1.csv",
        "Visit,At,Pulse,TempF,NIBP\n7,2024-03-01 11:00,70,98.6,120/80\n7,2024-03-01 12:00,75,,\n",
    )
    write(
        tmp_path,
        "lab.csv",
        "Visit,Drawn,Code,Result,Site\n7,2024-03-01 11:00,L1,88.4,blood\n7,2024-03-01 11:00,L1,9000,urine\n",
    )
    mapping = """
        timezone = "Europe/Berlin"
        names.L1 = "creatinine"
        units.L1 = "umol/L"
        values.sex = { 1 = "male", 2 = "female" }

        [[encounters]]
        files = "visits*"
        columns = { encounter_id = "Visit", patient_id = "MRN", admit_time = "In", age.sql = "2024 - born::int" }

        [[encounters]]
        files = "deaths.csv"
        supplement = true
        columns = { encounter_id = "Visit", died = "Dead" }

        [[events]]
        files = "monitor_*"
        columns = { encounter_id = "Visit", time = "At" }
        wide = { Pulse = "heart_rate", NIBP = "bp", TempF = { type = "temperature", unit = "F" } }

        [[events]]
        files = "lab.csv"
        where.sql = "site = 'blood'"
        columns = { encounter_id = "Visit", time = "Drawn", type = "Code", value = "Result", unit.constant = "" }
    """
    loaded = tables_of(tmp_path, mapping=str(write(tmp_path, "mapping.toml", mapping)))
    assert loaded.encounters.select("encounter_id", "admit_time", "age", "sex", "died").rows() == [
        ("7", at("09:00"), 64, "female", True)
    ]
    assert loaded.events.select("concept", "value").rows() == [
        ("creatinine", 1), ("dbp", 80), ("heart_rate", 70), ("heart_rate", 75), ("sbp", 120), ("temperature", 37),
    ]  # fmt: skip
