"""Identifiers, dates and unknown outcomes, under the names and in the forms that researchers give them."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from lungcast.pipelines.study.outcome import known_outcomes
from lungcast.pipelines.study.study import run_study
from lungcast.pipelines.study.table import TableRequest, table_cohort

PATIENTS = 200
DRAW = np.random.default_rng(0)
DAYS = [date(2019, 1, 1) + timedelta(days=int(day)) for day in DRAW.integers(0, 1500, PATIENTS)]
BIRTHS = [date(1935, 1, 1) + timedelta(days=int(day)) for day in DRAW.integers(0, 22000, PATIENTS)]


def people():
    draw = np.random.default_rng(1)
    facts = {"age": draw.integers(20, 90, PATIENTS), "sex": draw.choice(["F", "M"], PATIENTS)}
    facts |= {"weight": draw.normal(80, 15, PATIENTS).round(), "ards": draw.integers(0, 2, PATIENTS)}
    return pl.DataFrame(facts).with_row_index("truth")


def visits(table, most=4):
    """Each patient has from one to `most` rows, in no order."""
    draw = np.random.default_rng(2)
    rows = table[draw.permutation(np.repeat(np.arange(table.height), draw.integers(1, most + 1, table.height)))]
    return rows.with_columns(lactate=draw.gamma(2, 1, rows.height).round(2))


def same_partition(cohort, truth):
    pairs = cohort.cases.select("patient_id", truth)
    return pairs.n_unique() == truth.n_unique() == pairs["patient_id"].n_unique()


def of_case(cases, name, settings, **options):
    request = TableRequest(str(cases / "study" / name), "ards", **options)
    return table_cohort(request, settings, datetime(2025, 1, 1, tzinfo=UTC))


def test_noise_with_three_rows_a_record_scores_as_noise(cases, small):
    settings = small(algorithms=["random_forest"], unselected=[], oversampling=False, explained=0)
    cohort, _ = of_case(cases, "record-id.csv", settings)
    assert same_partition(cohort, pl.read_csv(cases / "study/record-id.csv")["record_id"])
    assert cohort.candidates == ["day", "age", "weight", "height", "lactate", "creatinine"]
    assert "--group" in cohort.notes["record_id"]
    scored = run_study(cohort, settings).validation.filter(model="random_forest")
    ill, well = (scored.filter(label=label)["score"].to_numpy() for label in (1, 0))
    assert np.mean(np.sign(ill[:, None] - well)) / 2 + 0.5 == pytest.approx(0.5, abs=0.12)


def test_dates_saved_as_numbers_are_no_inputs(cases, small):
    cohort, _ = of_case(cases, "serial-dates.csv", small())
    assert cohort.candidates == ["age", "lactate"]
    assert all("dates" in cohort.notes[name] for name in ("admitted", "discharged", "dob"))


@pytest.mark.parametrize("positive", ["Yes", None])
def test_unknown_outcomes_are_left_out_and_counted(cases, small, positive):
    cohort, flow = of_case(cases, "unknown-outcome.csv", small(), positive=positive)
    written = pl.read_csv(cases / "study/unknown-outcome.csv")["ards"]
    assert flow.filter(reason="outcome unknown")["excluded"].item() == 50
    assert [(cohort.label == 1).sum(), (cohort.label == 0).sum()] == [(written == word).sum() for word in ("Yes", "No")]


@pytest.mark.parametrize(
    ("values", "named", "known"),
    [
        ("Yes|No|Pending|Lost to follow-up|??|adjudicating|9", None, "Yes|No"),
        ("0|1|9|99|-1|-999", "1", "0|1"),
        ("dead|censored", None, "dead|censored"),
        ("R|NR", "R", "R|NR"),
        ("1|2|9", None, "1|2"),
        ("-1|1|99", None, "-1|1"),
        ("0|1|2|3|9", "3", "0|1|2|3"),
        ("0|1|2|3|4|5|6|7|8|9", "9", "0|1|2|3|4|5|6|7|8|9"),
        ("Died|Alive|Home|not_recorded|LTFU", "died", "Died|Alive|Home"),
        ("ARDS|No ARDS|Not ARDS|Not assessed|UNK", "ards", "ARDS|No ARDS|Not ARDS"),
        ("followed|withdrew|unknown", "Withdrew", "followed|withdrew"),
    ],
)
def test_which_outcomes_are_known(values, named, known):
    assert "|".join(known_outcomes(pl.Series(values.split("|")), named).drop_nulls()) == known


IDS = {
    "counted": np.arange(1, PATIENTS + 1),
    "sparse": DRAW.choice(np.arange(1000, 9999), PATIENTS, replace=False),
    "long": DRAW.integers(10**7, 10**8, PATIENTS),
    "like Unix times": DRAW.integers(15 * 10**8, 16 * 10**8, PATIENTS),
    "padded": [f"{number * 7:06}" for number in range(PATIENTS)],
    "coded": [f"AB-{number}" for number in range(PATIENTS)],
    "hashed": [DRAW.bytes(8).hex() for _ in range(PATIENTS)],
    "names": [f"{first}a {last}son" for first in "ABCDEFGHIJ" for last in "ABCDEFGHIJKLMNOPQRST"],
}


@pytest.mark.parametrize("form", IDS)
@pytest.mark.parametrize("name", ["Hospital No.", "v1", "住院号"])
def test_an_identifier_that_repeats_groups_the_rows(cohort_of, name, form):
    table = visits(people().with_columns(pl.Series(name, IDS[form])))
    cohort = cohort_of(table.drop("truth"))
    assert same_partition(cohort, table["truth"])
    assert cohort.candidates == ["age", "sex", "weight", "lactate"]


@pytest.mark.parametrize("form", ["counted", "long", "padded", "coded", "hashed"])
def test_an_identifier_that_never_repeats_is_no_input(cohort_of, form):
    table = people().drop("truth").with_columns(v1=pl.Series(IDS[form]).shuffle(0))
    assert cohort_of(table).candidates == ["age", "sex", "weight"]


@pytest.mark.parametrize(
    ("name", "form"), [("person_source_value", "coded"), ("clinic number", "long"), ("lab_no", "counted")]
)
def test_the_rows_overrule_a_misleading_name(cohort_of, name, form):
    table = visits(people().with_columns(pl.Series(name, IDS[form])))
    assert same_partition(cohort_of(table.drop("truth")), table["truth"])


def test_several_identifiers_are_joined_but_not_one_that_counts_visits(cohort_of):
    table = visits(people(), most=30).with_columns(visit_id=pl.int_range(pl.len()).over("truth"))
    # Each patient changed their number once, during an admission that has rows under both.
    table = table.with_columns(
        mrn=pl.format("{}-{}", "truth", pl.col("visit_id") > 2),
        stay=pl.format("S{}x{}", "truth", pl.col("visit_id") // 4),
    )
    cohort = cohort_of(table.drop("truth"))
    assert same_partition(cohort, table["truth"])
    assert cohort.candidates == ["age", "sex", "weight", "lactate"]
    assert same_partition(cohort_of(table.drop("truth"), group="mrn"), table["mrn"])


def test_an_identifier_groups_though_it_is_ignored_and_not_if_it_is_kept(cohort_of):
    table = visits(people()).rename({"truth": "v1"})
    assert same_partition(cohort_of(table, ignore=["v1"]), table["v1"])
    kept = cohort_of(table, keep=["v1"])
    assert "v1" in kept.candidates
    assert kept.cases["patient_id"].n_unique() == table.height


@pytest.mark.parametrize("repeated", [False, True])
def test_what_patients_merely_share_is_an_input_and_groups_nothing(cohort_of, repeated):
    draw = np.random.default_rng(3)
    codes = [f"{letter}{number}.{number % 4}" for letter in "EIJKN" for number in range(10, 22)]
    shared = {
        "hospital": draw.choice([f"H{number:02}" for number in range(40)], PATIENTS),
        "icd10": draw.choice(codes, PATIENTS),
        "v2": draw.choice(codes, PATIENTS),
        "reason_code": draw.integers(100, 170, PATIENTS),
        "v3": draw.integers(20, 90, PATIENTS),
        "v4": draw.lognormal(10, 0.8, PATIENTS).round(),
        "v5": draw.integers(40, 46, PATIENTS) * 1000,
        "Platelets (/uL)": draw.integers(40_000, 46_000, PATIENTS),
        "plt_admission": draw.integers(150_000, 450_000, PATIENTS),
        "totalCost": np.sort(draw.choice(np.arange(36_000, 45_000), PATIENTS, replace=False)),
        "NT-proBNP": draw.integers(15_000, 22_000, PATIENTS),
        "birth_weight": draw.integers(1900, 2250, PATIENTS),
        "ventilation_time": draw.lognormal(8, 1, PATIENTS).round(),
        "admission_type_id": draw.integers(1, 9, PATIENTS),
        "FeNO": draw.integers(5, 120, PATIENTS),
        "transfusion_num": draw.integers(0, 30, PATIENTS),
        "ANA": draw.choice(["1:20", "1:40", "1:80", "1:160"], PATIENTS),
        "PT": draw.integers(10, 40, PATIENTS),
        "bp": [f"{high}/80" for high in draw.integers(100, 160, PATIENTS)],
    }
    table = people().with_columns(pl.DataFrame(shared), hospital_id=draw.integers(1, 40, PATIENTS))
    table = table.with_columns(operator_id=draw.integers(1, 70, PATIENTS))
    table = visits(table) if repeated else table
    cohort = cohort_of(table.rename({"truth": "patient"}))
    assert same_partition(cohort, table["truth"])
    assert set(table.columns) - set(cohort.candidates) == {"truth", "ards", "hospital_id", "operator_id"}


def test_a_score_is_no_identifier_though_other_columns_follow_from_it(cohort_of):
    score = np.random.default_rng(4).integers(0, 45, PATIENTS)
    table = people().drop("truth").with_columns(v1=score, severe=score >= 20, risk=score / 50)
    cohort = cohort_of(table)
    assert "v1" in cohort.candidates
    assert cohort.cases["patient_id"].n_unique() == PATIENTS


def test_no_date_is_an_input(cohort_of):
    spellings = ["%Y%m%d", "%d%m%Y", "%y%m%d", "%Y%m%d1030", "%Y%m", "%Y", "%B %d, %Y", "%d%b%Y", "%d%b%Y:10:00:00"]
    spellings += ["%a, %d %b %Y", "%b-%y", "%Y-%m", "%m/%Y", "%Y年%m月%d日", "%d. März %Y", "%dth of %B %Y"]
    spellings += ["%m/%d/%y", "%Y%m%dT1030", "%A %d.%m.%Y", "%a %b %d 10:00:00 %Y"]
    columns = [[day.strftime(spelling) for day in DAYS] for spelling in spellings]
    counts = [(date(1899, 12, 30), 1), (date(1899, 12, 30), 1.00001), (date(1960, 1, 1), 1), (date(1970, 1, 1), 1)]
    counts += [(date(1970, 1, 1), 86400), (date(1970, 1, 1), 86_400_000), (date(1582, 10, 14), 86400)]
    columns += [[(day - start).days * steps for day in DAYS] for start, steps in counts]
    dates = {f"v{number}": column for number, column in enumerate(columns)}
    dates |= {"DOB": [(day - date(1960, 1, 1)).days for day in BIRTHS], "year_of_birth": [day.year for day in BIRTHS]}
    dates |= {"born": [(day - date(1899, 12, 30)).days for day in BIRTHS], "lactate_time": columns[-7]}
    cohort = cohort_of(people().drop("truth").with_columns(pl.DataFrame(dates)))
    assert cohort.candidates == ["age", "sex", "weight"]
    assert cohort.cases["patient_id"].n_unique() == PATIENTS
