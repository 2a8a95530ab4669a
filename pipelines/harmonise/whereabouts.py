"""Which admissions and ICU spells without an id a later account of the same period replaces.

Each is named by its start, so a corrected start makes another thing, not another version. The periods here have an
`owner`, a `start` and an `end`, the `order` of the last file that sent them, and that of the first file that sent
them with an end, `since`. Leaving out repeated rows changes neither of the two.
"""

from datetime import timedelta

import polars as pl

# Two spells in intensive care with less between them, such as a trip to theatre, are one stay.
SHORT_ABSENCE = timedelta(hours=24)
# An open period says nothing of the days to come, so it is compared by its first.
_FIRST_DAY = timedelta(days=1)
_START, _END, _LATER_START, _LATER_END = map(pl.col, ("start", "end", "start_later", "end_later"))
_UNTIL, _LATER_UNTIL = _END.fill_null(_START + _FIRST_DAY), _LATER_END.fill_null(_LATER_START + _FIRST_DAY)
_SHARED = pl.min_horizontal(_UNTIL, _LATER_UNTIL) - pl.max_horizontal(_START, _LATER_START)


def corrections(periods: pl.DataFrame) -> pl.DataFrame:
    """By `index`, whether a period is `replaced`, and any `new_start` or `new_end` that a time `elsewhere` gives it."""
    recorded, later_recorded = pl.col("recorded_time"), pl.col("recorded_time_later")
    later = pl.when(recorded != later_recorded).then(later_recorded > recorded)
    pairs = periods.lazy().filter(~pl.col("elsewhere")).join(periods.lazy(), on="owner", suffix="_later")
    pairs = pairs.filter(later.otherwise(pl.col("order_later") > pl.col("order")))
    away, begins_after = pl.col("elsewhere_later"), _LATER_START > _START
    # Neighbours often overlap by minutes, and what follows an open spell in another unit is a transfer.
    same = (pl.min_horizontal(_UNTIL - _START, _LATER_UNTIL - _LATER_START) < _SHARED * 2) & ~(
        _END.is_null() & begins_after & (pl.col("unit") != pl.col("unit_later")).fill_null(False)
    )
    instant = _LATER_START == _LATER_UNTIL
    covered = ~begins_after & (((_LATER_START == _START) & ~instant) | (_SHARED * 2 > _UNTIL - _START))
    stays_away = (_LATER_UNTIL >= _END) | (_LATER_UNTIL - _LATER_START >= SHORT_ABSENCE)
    left = begins_after & ~instant & ((_LATER_START < _END) & stays_away).fill_null(True)
    found = pairs.group_by("index").agg(
        replaced=pl.when(away).then(covered).otherwise(same).any(),
        new_start=pl.when(away, ~begins_after, _LATER_END > _START).then(_LATER_END).max(),
        new_end=pl.when(away, left).then(_LATER_START).min(),
    )
    emptied = (pl.col("new_start") >= pl.col("new_end")).fill_null(False)
    return found.with_columns(pl.col("replaced") | emptied).collect()


def moved(periods: pl.DataFrame, replaced: pl.Series) -> pl.Series:
    """The `index` of each spell that a full export has moved to other days, given those `replaced` where they were.

    One admission's rows cannot tell that from a new transfer. The export can: it names every admission again, and
    restates most of the spells that had ended.
    """
    export = periods.group_by("owner").agg(pl.col("order").max())["order"].min()
    sent = pl.col("order") >= pl.lit(export, pl.String)
    spells = periods.filter(~pl.col("elsewhere")).with_columns(
        sent=sent, ended=(pl.col("since") < pl.lit(export, pl.String)).fill_null(False)
    )
    spells = spells.with_columns(restated=pl.col("ended") & (sent | pl.col("index").is_in(replaced.implode())))
    if 2 * spells["restated"].sum() <= spells["ended"].sum():
        return replaced.clear()
    # Where some of an admission's spells come again, the others may only have left a rolling extract.
    anew = pl.col("sent").any().over("owner") & ~pl.col("restated").any().over("owner")
    return spells.filter(anew, "ended", pl.col("recorded_time").is_null())["index"]


def corrected_ends(starts: pl.DataFrame, ends: pl.DataFrame) -> pl.Series:
    """The `index` of each end, sent as a row of its own, for whose start a later file gives another."""
    begun = starts.select("owner", "start", start_order="order").sort("start")
    ends = ends.sort("end").join_asof(
        begun, left_on="end", right_on="start", by="owner", allow_exact_matches=False, check_sortedness=False
    )
    pairs = ends.join(ends, on=["owner", "start"], suffix="_later").filter(
        pl.col("order_later") > pl.col("order"),
        (pl.col("recorded_time_later") >= pl.col("recorded_time")).fill_null(True),
    )
    # An end that comes alone and lies days away may be that of a stay whose start is missing.
    return pairs.filter((pl.col("start_order") > pl.col("order")) | ((_LATER_END - _END).abs() < _FIRST_DAY))["index"]
