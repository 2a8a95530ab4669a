"""Archives and workbooks give the same rows as loose files, or a message that names the cause."""

import gzip
import io
import json
import tarfile
import zipfile
from datetime import date, datetime

import pytest
import xlsxwriter
from lakes import write
from polars.testing import assert_frame_equal
from specs import STAY, at, blocks_of, tables_of

from lungcast.jobs.load.discovery import list_folder
from lungcast.schemas.errors import UnreadableFileError
from lungcast.schemas.mapping import read_mapping
from lungcast.schemas.settings.loading import SiteSettings

HEADER = "encounter_id,time,type,value,unit"
EVENTS = f"{HEADER}\ne1,2024-03-01 11:00,heart_rate,80,/min\n".encode()
STAYS = "\n".join(line.strip() for line in STAY.splitlines()[1:]).encode()
LOG = read_mapping(SiteSettings(path=".", timezone="UTC"))


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(files, how=""):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=f"w:{how}") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def names(folder, mapping=LOG):
    listing = list_folder(folder, mapping)
    return [sighting.name for sighting in listing.sightings], listing.unmatched


@pytest.mark.parametrize("name", ["export.zip", "export.tar", "export.tgz", "export.tar.xz"])
def test_each_table_of_an_export_is_a_file_of_its_own(tmp_path, name):
    files = {"./a/encounters.csv": STAYS, "b/events.csv.gz": gzip.compress(EVENTS), "b/notes.pdf": b"", "._x": b""}
    how = {"export.tar": "", "export.tgz": "gz", "export.tar.xz": "xz"}
    (tmp_path / name).write_bytes(tarred(files, how[name]) if name in how else zipped(files))
    assert names(tmp_path) == ([f"{name}/a/encounters.csv", f"{name}/b/events.csv.gz"], [f"{name}/b/notes.pdf"])
    assert tables_of(tmp_path, timezone="UTC").values() == [80]


def test_an_archive_names_the_table_of_a_file_whose_own_name_does_not(tmp_path):
    (tmp_path / "events.zip").write_bytes(zipped({"query_result.csv": EVENTS, "README.txt": "Hello"}))
    (tmp_path / "empty.zip").write_bytes(zipped({}))
    assert names(tmp_path) == (["events.zip/query_result.csv"], ["empty.zip", "events.zip/README.txt"])


@pytest.mark.parametrize(("format", "folder"), [("mimic4", "mimic-iv-demo"), ("meds", "mimic-iv-demo-meds")])
def test_a_whole_data_set_in_a_zip_gives_the_same_rows(tmp_path, open_data, format, folder):
    paths = sorted(path for path in (open_data / folder).rglob("*") if path.is_file())
    (tmp_path / "all.zip").write_bytes(zipped({str(p.relative_to(open_data)): p.read_bytes() for p in paths}))
    loose, packed = (dict(blocks_of(place, format=format)[0]) for place in (open_data / folder, tmp_path))
    assert len(loose) == len(packed) > 1
    for name, rows in loose.items():
        assert_frame_equal(packed[f"all.zip/{folder}/{name}"], rows)


def test_records_and_their_outcomes_may_share_an_archive(tmp_path):
    record = b"Time,Parameter,Value\n00:00,Age,54\n00:00,Gender,0\n00:07,HR,73\n"
    files = {"set-a/132539.txt": record, "Outcomes-a.txt": b"RecordID,In-hospital_death\n132539,1\n"}
    (tmp_path / "all.tar.gz").write_bytes(tarred(files, "gz"))
    loaded = tables_of(tmp_path, format="physionet2012")
    assert (loaded.encounters["died"].item(), loaded.values()) == (True, [73])


def encrypted():
    content = bytearray(zipped({"events.csv": EVENTS}))
    content[content.index(b"PK\x01\x02") + 8] |= 1
    return bytes(content)


REFUSED = {
    "cut zip": ("x.zip", lambda: zipped({"events.csv": EVENTS})[:-30], "cut off"),
    "changed byte": ("x.tgz", lambda: tarred({"events.csv": EVENTS}, "gz")[:-8] + bytes(8), "damaged"),
    "tar cut between files": ("x.tar", lambda: tarred({"a": b"1", "events.csv": EVENTS})[:1024], "cut off"),
    "encrypted": ("x.zip", encrypted, "encrypted"),
    "nested": ("x.zip", lambda: zipped({"y.zip": zipped({"events.csv": EVENTS})}), "inside an archive"),
    "bomb": ("x.zip", lambda: zipped({"events.csv": bytes(101 * 10**6)}), "500 times its size"),
    "no workbook": ("events.xlsx", lambda: b"PK", "damaged"),
    "no sheet of events": ("events.xlsx", lambda: workbook(Sheet1=[["a"], [1]]), "no column encounter_id"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_it_is_refused_with_the_cause(tmp_path, form):
    name, content, cause = REFUSED[form]
    (tmp_path / name).write_bytes(content())
    with pytest.raises(UnreadableFileError, match=cause):
        blocks_of(tmp_path, timezone="UTC")


def test_an_unchanged_archive_is_not_opened_again(tmp_path):
    for day in "12":
        (tmp_path / f"{day}.zip").write_bytes(zipped({"events.csv": EVENTS}))
    first, opened = list_folder(tmp_path, LOG), []
    (tmp_path / "2.zip").write_bytes(zipped({"events_2.csv": EVENTS}))
    again = list_folder(tmp_path, LOG, first.opened, lambda task, files: map(task, opened.extend(files) or files))
    assert [file.name for file in opened] == ["2.zip"]
    assert [file.name for file in again.sightings] == ["1.zip/events.csv", "2.zip/events_2.csv"]


@pytest.mark.parametrize("mapping", ["", 'decimal = ","\nencoding = "cp1252"'])
def test_a_workbook_with_titles_dates_and_ids_as_numbers(tmp_path, mapping):
    stays = [
        ["encounter_id", "patient_id", "admit_time", "age", "sex"],
        [123456789012345, "007", date(2024, 3, 1), 60, "F"],
    ]
    first = [
        ["Ward 4"],
        [],
        HEADER.split(","),
        [123456789012345, datetime(2024, 3, 1, 11), "temperature", 37.125, "°C"],
    ]
    second = [HEADER.split(","), [123456789012345, datetime(2024, 3, 2, 0, 0, 1), "lactate", 2, "mmol/L"]]
    (tmp_path / "events.xlsx").write_bytes(
        workbook(Encounters=stays, Friday=first, Saturday=second, Notes=[["Hi"]], Sheet5=[])
    )
    loaded = tables_of(tmp_path, timezone="UTC", mapping=str(write(tmp_path, "mapping.toml", mapping)))
    assert loaded.encounters.select("encounter_id", "patient_id").rows() == [("123456789012345", "007")]
    assert loaded.events.select("time", "value").rows() == [(at("2024-03-02 00:00:01"), 2), (at("11:00"), 37.125)]
    assert names(tmp_path)[1] == ["events.xlsx/Notes", "events.xlsx/Sheet5"]


def test_cells_keep_their_digits_and_what_excel_rounded_looks_it(tmp_path):
    ids = [1234567890123456789, "1234567890123456789", 42]
    rows = [
        [id, date(2024, 3, 1), "x", value, ""] for id, value in zip(ids, [1e-12, 0.123456789012, "1.50"], strict=True)
    ]
    (tmp_path / "all.zip").write_bytes(zipped({"events.xlsx": workbook(Sheet1=[HEADER.split(","), *rows])}))
    ((name, raw),), _ = blocks_of(tmp_path, timezone="UTC")
    assert name == "all.zip/events.xlsx/Sheet1"
    assert raw.select("encounter_id", "time", "value").rows() == [
        ("1.23456789012346E+18", "2024-03-01", "1e-12"),
        ("1234567890123456789", "2024-03-01", "0.123456789012"),
        ("42", "2024-03-01", "1.50"),
    ]


@pytest.mark.parametrize(
    ("format", "name", "start", "limit"),
    [
        ("log", "events.csv.gz", b"", "100,000 characters"),
        ("log", "events.csv.gz", EVENTS, "32 MB"),
        ("log", "events.jsonl.gz", b'{"value": "', "32 MB"),
        ("fhir", "Patient.ndjson.gz", b'{"resourceType": "Patient"}\n{"id": "', "256 MB"),
    ],
)
def test_a_line_of_a_gigabyte_is_refused_long_before_its_end(tmp_path, format, name, start, limit):
    # A reader that went on would meet the damage, and name that.
    part = gzip.compress(b"x" * 10**7)
    (tmp_path / name).write_bytes(gzip.compress(start) + part * 30 + b"damage" + part * 70)
    with pytest.raises(UnreadableFileError, match=f"limit of {limit}"):
        blocks_of(tmp_path, format=format, timezone="UTC")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_bundle_may_be_longer_than_any_other_line(tmp_path, indent):
    entries = [
        {"resource": {"resourceType": "Patient", "id": f"p{n}", "text": {"div": "x" * 10**6}}} for n in range(40)
    ]
    (tmp_path / "all.json").write_text(json.dumps({"resourceType": "Bundle", "entry": entries}, indent=indent))
    assert blocks_of(tmp_path, format="fhir", timezone="UTC")[0][0][1].height == 40
