"""Events in a hospital's own words: its names, units and clock."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl

from ...schemas.concepts import CONCEPTS, Concept, unit_key
from .faults import UNKNOWN_TYPES
from .parameters import VALUES
from .rows import CONCEPT_NAMES
from .scenario import Hospital

DETECTION_LIMITS = {"troponin_i": 0.01, "troponin_t": 0.01, "crp": 3.0}


class Clock:
    """Writes minutes since the start of the period as a hospital does. Formatting each hour once makes it quick."""

    def __init__(self, hospital: Hospital, start: date, days: int) -> None:
        first = datetime.combine(start, time(), UTC)
        hours = pl.datetime_range(first, first + timedelta(days), "1h", eager=True)
        self.local = hours.dt.convert_time_zone(hospital.timezone)
        self.end = days * 24 * 60
        shown = hours if hospital.clock == "utc" else self.local
        self._hours = shown.dt.strftime("%Y-%m-%dT%H:")
        self._zones = shown.dt.strftime({"utc": ":00Z", "offset": ":00%:z", "local": ":00"}[hospital.clock])

    def write(self, minute: pl.Expr) -> pl.Expr:
        """Null for what has not happened by the end of the period."""
        minute = pl.when(minute < self.end).then(minute)
        minutes = pl.Series([f"{number:02}" for number in range(60)])
        hour = minute // 60
        return pl.concat_str(
            pl.lit(self._hours).gather(hour), pl.lit(minutes).gather(minute % 60), pl.lit(self._zones).gather(hour)
        )


def raw_events(events: pl.DataFrame, hospital: Hospital, clock: Clock, ids: pl.Series) -> pl.DataFrame:
    """The raw log, in the order of recording. `time`, `known` and `end` come as minutes since the period's start."""
    events = events.filter(pl.col("known") < clock.end)
    events = _paired(events) if hospital.paired_pressure else events
    # The position breaks ties, which makes a quick unstable sort repeatable.
    order = np.sort(events["known"].to_numpy().astype(np.int64) << 32 | np.arange(len(events))) & 0xFFFFFFFF
    events = events[order]
    words = _vocabulary(hospital)[events["concept"]]
    drug = pl.col("concept") == CONCEPT_NAMES.index("medication")
    below = pl.col("value") < pl.col("limit")
    amount = (pl.max_horizontal("value", "limit") - pl.col("offset")) / pl.col("factor")
    number = ((amount * pl.col("scale")).round() / pl.col("scale") + 0.0).cast(pl.String).str.strip_suffix(".0")
    encounter = pl.lit(ids).gather(pl.col("who"))
    raw = (
        events.hstack(words)
        .with_columns(written=number)
        .select(
            encounter_id=encounter,
            time=clock.write(pl.col("time")),
            type="type",
            value=pl.coalesce("text", pl.when(below).then("<" + pl.col("written")).otherwise("written")),
            unit=pl.when(~drug).then(pl.coalesce("detail", "unit")),
            recorded_time=clock.write(pl.col("known")),
            status="status",
            dose=pl.when(drug).then("value"),
            dose_unit=pl.when(drug).then("detail"),
            end_time=clock.write(pl.col("end")),
        )
    )
    return raw.with_columns(event_id=events["number"].cast(pl.String)) if hospital.event_ids else raw


def _paired(events: pl.DataFrame) -> pl.DataFrame:
    """Join systolic and diastolic pressures into one row, unless a fault has touched either."""
    sbp, dbp = (CONCEPT_NAMES.index(name) for name in ("sbp", "dbp"))
    moment = ["who", "time", "known"]
    pressures = events.with_row_index("row").filter(pl.col("concept").is_in([sbp, dbp]))
    plain = pressures.filter(pl.len().over("who", "time") == 2, pl.col("status") == "final", pl.col("value") <= 300)
    lower = plain.filter(concept=dbp).select(*moment, lower="value", lower_row="row")
    pairs = plain.filter(concept=sbp).join(lower, on=moment, how="inner", maintain_order="left")
    single = np.ones(len(events), bool)
    single[np.concatenate([pairs["row"], pairs["lower_row"]])] = False
    text = pl.format("{}/{}", pl.col("value").cast(pl.Int32), pl.col("lower").cast(pl.Int32))
    pair = pl.lit(len(CONCEPT_NAMES) + len(UNKNOWN_TYPES), pl.UInt32)
    return pl.concat([events.filter(single), pairs.with_columns(text=text, concept=pair).select(events.columns)])


def _vocabulary(hospital: Hospital) -> pl.DataFrame:
    """How to write each concept, then each unknown type, then the pair of pressures."""
    plain = {"unit": None, "factor": 1.0, "offset": 0.0, "scale": 1.0, "limit": None}
    words = [plain | {"type": _name(concept, hospital)} | _unit(concept, hospital) for concept in CONCEPTS.values()]
    words += [plain | {"type": name} for name in UNKNOWN_TYPES] + [plain | {"type": "BP", "unit": "mmHg"}]
    return pl.DataFrame(words, infer_schema_length=None)


def _name(concept: Concept, hospital: Hospital) -> str:
    if concept.kind != "text" and hospital.naming == "loinc" and concept.loinc:
        return concept.loinc[0]
    if concept.kind != "text" and hospital.naming == "alias" and concept.aliases:
        return concept.aliases[0].upper()
    return hospital.names.get(concept.name, concept.name)


def _unit(concept: Concept, hospital: Hospital) -> dict[str, str | float | None]:
    unit = hospital.units.get(concept.name, concept.unit)
    if unit is None:
        return {}
    conversion = next(found for name, found in concept.units.items() if unit_key(name) == unit_key(unit))
    factor, offset = conversion if isinstance(conversion, list) else (conversion, 0)
    if concept.percent_above and unit == "%":
        factor = 0.01
    # As many decimals as keep the precision of the dictionary's unit.
    digits = max(0, VALUES.get(concept.name, {}).get("digits", 0) + int(np.ceil(np.log10(factor) - 1e-9)))
    limit = DETECTION_LIMITS.get(concept.name)
    return {"unit": unit, "factor": float(factor), "offset": float(offset), "scale": 10.0**digits, "limit": limit}
