"""Finding rows that come again with all their times moved by one amount, as after a change to a site's clock.

They would otherwise count twice, or move every stay.
"""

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
    matched, unmoved = pairs.filter(shift=shift), pairs.filter(shift=timedelta(0)).height
    could_match = new.filter((time - shift).is_between("first", "last")).height
    # Values that never change would match at any shift.
    varies = matched.n_unique(reading) - matched.n_unique(SERIES) >= 2
    enough = matched.height >= max(_LEAST_VALUES, 0.9 * could_match, new.height / 2)
    return shift if varies and enough and unmoved < 0.8 * matched.height else None


def shifts_of_stays(rows: pl.DataFrame) -> dict[str, timedelta]:
    """For each `file_id` that has `moved` nearly all the stays that it repeats by one amount, that amount."""
    counts = rows.drop_nulls("moved").group_by("file_id", "moved").len()
    most = pl.col("len") >= pl.max_horizontal(_LEAST_STAYS, 0.8 * pl.col("len").sum().over("file_id"))
    return dict(counts.filter(most, pl.col("moved").abs() >= _LEAST_SHIFT).select("file_id", "moved").iter_rows())
