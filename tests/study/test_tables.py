"""From a researcher's file to a cohort."""

import gzip

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from lungcast.pipelines.study.columns import Cells
from lungcast.pipelines.study.outcome import as_written, positive_value
from lungcast.pipelines.study.reading import read_table
from lungcast.schemas.errors import LungcastError

PLAIN = "age,urine,sex,smoker,ards\n>89,1234.5,F,yes,1\n61,?,m,No,0\n47,900,,no,0\n"
READ = pl.DataFrame(
    {
        "age": [89.0, 61, 47],
        "urine": [1234.5, None, 900],
        "sex": ["f", "m", None],
        "smoker": [1.0, 0, 0],
        "ards": [1.0, 0, 0],
    }
)


def read(path, encoding=None, decimal=None):
    cells = Cells.of(read_table(path, ["ards"], encoding), decimal)
    return cells.inputs({name: cells.kind(name) for name in cells.numbers}, {})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", PLAIN.encode()),
        ("typed.csv", PLAIN.replace("1234.5", "\uff11234\uff0e5").replace("?", "#DIV/0!").encode()),
        ("packed.csv.gz", gzip.compress(PLAIN.encode())),
        ("wide.txt", PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")),
        (
            "german.csv",
            b"Studie 2024\n\nage;urine;sex;smoker;ards\n> 89;1.234,5;F;yes;1\n;;;;\n61;NA;m;No;0\n47;900;;no;0",
        ),
    ],
)
def test_text_as_people_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert_frame_equal(read(tmp_path / name), READ)


def test_excel_and_parquet_read_as_csv_does(tmp_path):
    rows = [(">89", 1234.5, "F", True, 1), (61, None, "m", False, 0), (47, 900, None, False, 0)]
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Collected in 2024")
        sheet = book.add_worksheet("Data")
        for place, row in enumerate([["Our patients"], [], READ.columns, *rows]):
            sheet.write_row(place, 1, row)
    assert_frame_equal(read(tmp_path / "book.xlsx"), READ)
    READ.with_columns(pl.col("urine").fill_null(float("nan")), pl.col("smoker") > 0).write_parquet(
        tmp_path / "t.parquet"
    )
    assert_frame_equal(read(tmp_path / "t.parquet"), READ)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"age,outcome\n1,0\n", "has no column ards"),
        ("t.csv", b"age,ards\n", "no rows"),
        ("t.csv", b"name,ards\nA,0\nSecret, B,1\n", "Row 2 of t.csv has more fields"),
        ("t.csv", b"name,ards\nSecr\xe9t,0\n", "--encoding"),
        ("t.csv", b'urine,ards\n900,0\n"1,234",1\n', "In row 2, the comma in urine"),
        ("t.xlsx", b"Secret", "is damaged"),
        ("t.parquet", b"Secret", "is damaged"),
    ],
)
def test_a_bad_file_is_explained_without_its_values(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(LungcastError, match=message) as caught:
        read(tmp_path / name)
    assert "Secr" not in str(caught.value)


def test_options_and_other_columns_settle_what_is_unclear(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(b'urine,who,ards\n"1,234",\xe9,1\n')
    assert read(path, "cp1252", ",").row(0) == (1.234, "é", 1)
    path.write_text('urine,ph,ards\n"1,234",7.4,1\n')
    assert read(path)["urine"].item() == 1234


@pytest.mark.parametrize(
    ("values", "named", "positive"),
    [
        (["0", "1", "1"], None, "1"),
        (["Alive", "Expired", "Expired"], None, "Expired"),
        (["ARDS", "none", "ARDS"], None, "ARDS"),
        (["1", "1", "2"], None, "2"),
        (["mild", "none", "Severe"], "severe", "Severe"),
    ],
)
def test_which_outcome_is_a_case(values, named, positive):
    outcome = pl.Series("ards", values)
    assert as_written(outcome, positive_value(outcome, named)) == positive


def test_identifiers_dates_and_free_text_are_not_inputs(patients, cohort_of):
    row = pl.int_range(pl.len())
    table = patients().with_columns(
        number=row + 1,
        stayId=row * 7919 % 1009,
        admitted=pl.format("2024-01-{}", row % 28 + 1),
        note=pl.format("seen in room {}", row),
        centre=pl.lit("A"),
        weight=pl.when(row < 4).then(pl.lit("150 lb")).otherwise(pl.format("{} kg", 50 + row % 40)),
        crp=pl.when(row % 3 == 0).then(pl.lit("not done")).otherwise(row % 50),
        insulin=pl.when(row < 12).then(pl.lit("Steady")).otherwise(pl.lit("No")),
    )
    cohort = cohort_of(table, ignore=["Noise 0"])
    left_out = {name for name, note in cohort.notes.items() if note.startswith("left out")}
    assert left_out == {"number", "stayId", "admitted", "note", "centre", "noise_0"}
    assert set(cohort.candidates) == set(table.columns) - left_out - {"patient", "ards"}
    assert [cohort.inputs[name].null_count() for name in ("weight", "crp")] == [4, 167]
    assert set(cohort.inputs["insulin"]) == {"no", "steady"}


@pytest.mark.parametrize("naming", ["by option", "by header", "not at all"])
def test_a_repeated_patient_stays_on_one_side_and_in_one_fold(patients, cohort_of, naming):
    table = pl.concat([patients(200, noise=8)] * 3)
    given = {"by option": table.rename({"patient": "who"}), "by header": table, "not at all": table.drop("patient")}
    cases = cohort_of(given[naming], group="who" if naming == "by option" else None).cases
    assert cases.select(table["patient"], "split", "fold").n_unique() == 200
    shares = cases.group_by("label").agg((pl.col("split") == "test").mean())["split"]
    assert shares.to_list() == pytest.approx([0.3, 0.3], abs=0.01)


def test_the_external_table_holds_nobody_whom_training_has_met(patients, cohort_of):
    main, other = patients(noise=8), patients(100, seed=1, noise=8)
    again = [
        patients(5, seed=2, noise=8).with_columns(main["patient"][:5]),
        main[5:9].with_columns(patient=pl.lit("x")),
    ]
    cohort = cohort_of(main, external=pl.concat([other, *again]).rename({"albumin": "Albumin"}))
    external = cohort.where(pl.col("split") == "external")
    assert external.inputs["albumin"].equals(other["albumin"])
    numbered_alike = cohort_of(main, external=other.with_columns(main["patient"][:100]))
    assert numbered_alike.cases.filter(split="external").height == 100


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"ards": pl.int_range(pl.len()) % 3}, {}, "must have two values, but has 3"),
        ({"ards": pl.int_range(pl.len()) < 8}, {}, "Not enough data: training has 6 patients with the outcome"),
        ({}, {"ignore": ["albumen"]}, "--ignore names albumen"),
        ({}, {"positive": "severe"}, "No row has the value"),
        ({}, {"compare": ["apache"]}, "no column or score called apache"),
        ({}, {"compare": ["operation"]}, "--compare needs a column of numbers"),
        ({}, {"compare": ["sofa"]}, "sofa needs some of these columns"),
    ],
)
def test_a_request_that_cannot_be_met(patients, cohort_of, change, options, message):
    with pytest.raises(LungcastError, match=message):
        cohort_of(patients().with_columns(**change), **options)


def test_an_external_table_that_is_coded_otherwise_is_refused(patients, cohort_of):
    other = patients(seed=1)
    with pytest.raises(LungcastError, match="No value of operation is like"):
        cohort_of(patients(), external=other.with_columns(pl.col("operation").str.slice(0, 1)))
    with pytest.raises(LungcastError, match="other values of ards"):
        cohort_of(patients(), external=other.with_columns(pl.col("ards") + 1))


def test_a_points_table_of_the_users_own(patients, cohort_of, small):
    rules = [
        {"column": "albumin", "at_least": 30, "below": 35, "points": 1},
        {"column": "albumin", "at_most": 29.9, "points": 2},
        {"column": "noise_0", "above": 2, "points": 0.5},
        {"column": "operation", "equals": "CABG", "points": 10},
    ]
    first = {"albumin": [29.9, 30, 34.9, 35, None], "noise_0": [2, 2.1, 0, 0, 0], "operation": ["valve"] * 4 + ["CABG"]}
    table = pl.concat([patients()[:5].with_columns(pl.DataFrame(first, strict=False)), patients()[5:]])
    inputs = cohort_of(table, small(points={"mine": rules}), compare=["mine"]).inputs
    assert inputs["mine"][:5].to_list() == [2, 1.5, 1, 0, 10]
    assert inputs["mine_missing"][:5].to_list() == ["", "", "", "", "albumin"]
    with pytest.raises(LungcastError, match="reads albumen, which is not an input"):
        cohort_of(table, small(points={"mine": [rules[0] | {"column": "albumen"}]}), compare=["mine"])
