from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from lungcast.schemas.tables.clinical import ENCOUNTERS, EVENTS


def at(hour):
    """Hours count from the end of the operation."""
    return None if hour is None else datetime(2024, 1, 10, tzinfo=UTC) + timedelta(hours=hour)


@pytest.fixture
def chart():
    """One stay with a CABG from hour -5 to 0. A note is (hour, concept, number or text), and perhaps more fields."""

    def make(*notes, operation=None, discharge=240, **stay):
        stay = {"encounter_id": "e", "age": 70.0, "sex": "male", "discharge_time": at(discharge)} | stay
        events = []
        for hour, concept, value, *more in [(-5, "procedure", "CABG", {"end_time": 0} | (operation or {})), *notes]:
            event = {"encounter_id": "e", "concept": concept, "time": hour, "known_time": hour, "status": "final"}
            event |= {"text": value, "unit": "icd10"} if isinstance(value, str) else {"value": value}
            event |= more[0] if more else {}
            events.append({name: at(one) if name.endswith("time") else one for name, one in event.items()})
        stay = {name: at(one) if name == "icu_admit_time" else one for name, one in stay.items()}
        return pl.DataFrame([stay], ENCOUNTERS.schema), pl.DataFrame(events, EVENTS.schema)

    make.at = at
    return make
