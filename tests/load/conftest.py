import pytest
from lakes import backfill, write


@pytest.fixture
def loaded(lake, folder):
    """A lake with one closed and one open stay, each in a shard of its own."""
    write(lake.root, "lungcast.toml", "[load]\nshard_events = 1\n")
    write(
        folder,
        "encounters.csv",
        """
        encounter_id,patient_id,admit_time,discharge_time,died,age,sex
        e1,p1,2024-03-01 10:00,2024-03-01 16:00,0,60,F
        e2,p2,2024-03-01 10:00,,,70,M
        """,
    )
    write(
        folder,
        "events.csv",
        """
        encounter_id,time,type,value,unit
        e1,2024-03-01 10:30,heart_rate,80,/min
        e2,2024-03-01 12:30,heart_rate,90,/min
        e2,2024-03-01 12:30,Puls,95,/min
        """,
    )
    assert backfill(lake, "north", folder) == []
    return lake
