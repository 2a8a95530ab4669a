"""Finding rows that come again with all their times moved by one amount, as after a change to a site's clock.

They would otherwise count twice, or move every stay.
"""

from collections.abc import Iterable
from datetime import timedelta

import polars as pl

SERIES = ["patient_id", "concept"]

_LEAST_SHIFT = timedelta(minutes=15)
_LEAST_VALUES, _MOST_VALUES = 5, 300
_LEAST_STAYS = 3


def shift_of_values(new: pl.DataFrame, earlier: pl.DataFrame) -> timedelta | None:
    """The amount by which the `new` measurements repeat `earlier` ones. Each has a SERIES, a `time` and a `value`.

    Only those count that lie in the period which a patient's earlier ones cover: the rest may simply be the next.
    """
    time, reading = pl.col("time"), [*SERIES, "value"]
    periods = earlier.group_by(SERIES).agg(first=time.min(), last=time.max())
    heard = earlier.group_by("patient_id").agg(since=time.min(), until=time.max())
    new = new.unique([*reading, "time"]).join(periods, on=SERIES).join(heard, on="patient_id")
    new = new.filter(time.is_between("since", "until")).sort("time", *reading)
    new = new.gather_every(new.height // _MOST_VALUES + 1)
    if new.height < _LEAST_VALUES:
        return None
    pairs = new.join(earlier.select(*reading, before="time").unique(), on=reading)
    pairs = pairs.with_columns(shift=time - pl.col("before"))
    counts = pairs.filter(pl.col("shift").abs() >= _LEAST_SHIFT).group_by("shift").len()
    if counts.is_empty():
        return None
    shift = counts.sort(-pl.col("len").cast(pl.Int64), pl.col("shift").abs(), "shift")["shift"][0]
    matched = pairs.filter(shift=shift)
    # Settings that seldom change match about as well at the shifts around it, or at none.
    around = pairs.filter(pl.col("shift") != shift, (pl.col("shift") - shift).abs() <= 2 * abs(shift))
    rival = max(around["shift"].unique_counts(), default=0)
    could_match = new.filter((time - shift).is_between("first", "last")).height
    # Values that never change would match at any shift.
    varies = matched.n_unique(reading) - matched.n_unique(SERIES) >= 2
    enough = matched.height >= max(_LEAST_VALUES, 0.9 * could_match, new.height / 2)
    return shift if varies and enough and rival < 0.8 * matched.height else None


def with_starts(rows: pl.DataFrame) -> pl.DataFrame:
    """Harmonised rows of encounters with their `start` as it is written, and their `stay` on that kind of clock."""
    clock = pl.coalesce("admit_time_clock", "icu_admit_time_clock")
    sound = pl.col("reason").is_null() & ~pl.col("anonymous") & ~pl.col("supplement")
    stay = pl.when(sound).then(pl.concat_str("level", clock, "encounter_id"))
    return rows.with_columns(stay=stay, start=pl.coalesce("admit_time", "icu_admit_time"))


def shifts_of_stays(files: Iterable[tuple[str, pl.DataFrame]], earlier: pl.DataFrame) -> dict[str, timedelta]:
    """For each file that moves the `start` of nearly every `stay` that it repeats by one amount, that amount.

    Files and `earlier` rows are in file order. A shifted file is no yardstick for those after it.
    """
    shifts = {}
    for file_id, rows in files:
        earlier, rows = earlier.unique("stay", keep="last"), rows.unique("stay", keep="last")
        moved = rows.join(earlier, on="stay").select(shift=pl.col("start") - pl.col("start_right"))
        most = moved["shift"].value_counts().filter(pl.col("count") >= max(_LEAST_STAYS, 0.8 * moved.height))
        if most.height and abs(shift := most["shift"][0]) >= _LEAST_SHIFT:
            shifts[file_id] = shift
        else:
            earlier = pl.concat([earlier, rows])
    return shifts
