"""Finding a patient's rows in a study by any of their ids."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from lakes import put

from lungcast.jobs.load.subjects import enrol, rows_with
from lungcast.pipelines.sources.identifiers import keyed_hash
from lungcast.pipelines.study.table import TableRequest, table_cohort
from lungcast.schemas.settings import Settings


@pytest.mark.parametrize("group", [None, "patient_id", "hospital_id"])
def test_any_id_of_a_patient_finds_all_their_rows_and_no_others(lake, tmp_path, group):
    row = np.arange(600)
    table = pl.DataFrame(
        {
            "patient_id": row // 2 + 1,
            "mrn": [f"MRN{7000 + number}" for number in row // 2],
            "encounter_id": [f"ENC-{number}" for number in row],
            "visit_id": row + 1,
            "hospital_id": [f"HOSP-{number}" for number in row // 4],
            "lactate": np.random.default_rng(0).normal(2, 1, 600),
            "died": row // 4 % 2,
        }
    )
    table.write_csv(tmp_path / "table.csv")
    request = TableRequest(str(tmp_path / "table.csv"), "died", group=group)
    cohort, _ = table_cohort(request, Settings(), datetime(2025, 1, 1, tzinfo=UTC))
    assert enrol(put(lake), "study", cohort).cases.height == 600
    snapshot = lake.snapshot()

    def rows(text):
        return sorted(map(int, rows_with(snapshot, {keyed_hash(snapshot.salt, text)})["encounter_id"]))

    assert rows("3") == rows("MRN7002") == rows("ENC-4") == rows("ENC-5") == [5, 6]
    assert rows("400") == rows("HOSP-1") == []


def test_ids_that_are_joined_through_another_column_are_one_patients(lake, tmp_path):
    row = np.arange(600)
    table = pl.DataFrame({"patient_id": [f"P{n:05}" for n in row // 2], "mrn": [f"M{n:05}" for n in row // 2]})
    table = table.with_columns(pl.col("mrn").replace("M00001", "M00000"), died=row // 4 % 2, lactate=np.sin(row))
    table.write_csv(tmp_path / "table.csv")
    cohort, _ = table_cohort(TableRequest(str(tmp_path / "table.csv"), "died"), Settings(), datetime.now(UTC))
    digest = keyed_hash(put(lake).lake.snapshot().salt, "P00001")
    enrol(put(lake), "study", cohort)
    assert sorted(rows_with(lake.snapshot(), {digest})["encounter_id"]) == list("1234")
    put(lake, forgotten=pl.DataFrame({"site": "study", "digest": digest}))
    assert set(enrol(put(lake), "study", cohort).cases["encounter_id"]) == set(map(str, range(5, 601)))
