import polars as pl
from specs import at

from lungcast.pipelines.harmonise.index import reindexed
from lungcast.schemas.tables.provenance import ENCOUNTER_FILES, FATES


def arrive(index, part, discharges):
    ids = pl.Series(list(discharges))
    fresh = pl.DataFrame({"encounter_id": ids, "part": part, "file_id": part} | dict.fromkeys(FATES, 100))
    ends = [day and at(f"{day} 10:00") for day in discharges.values()]
    encounters = pl.DataFrame({"encounter_id": ids, "admit_time": at("10:00"), "discharge_time": ends})
    return reindexed(index, fresh.cast({pl.Int32: pl.Int64}), index["part"].to_list(), ids, encounters, room=1000)


def test_recent_stays_share_the_last_shards_and_every_stay_keeps_its_own():
    old = "2023-01-01"
    index = arrive(ENCOUNTER_FILES.empty(), "1.events", {"a": None, "b": old, "c": "2024-02-28", "d": old, "e": old})
    assert dict(index.select("encounter_id", "shard").iter_rows()) == {"b": 0, "d": 0, "e": 1, "c": 1, "a": 2}
    index = arrive(index, "2.events", {"b": old, "f": old, "g": old})
    assert dict(index.select("encounter_id", "shard").iter_rows()) == {
        "b": 0,
        "d": 0,
        "e": 1,
        "c": 1,
        "a": 2,
        "f": 2,
        "g": 3,
    }
