"""`bins_hourly`: each hour's view of the stay so far, as it could have been computed when the hour ended."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from numba import njit

from ...schemas.concepts import MEASUREMENTS
from .timeline import MINUTE, STAY_END, STAY_START, Timeline, numbered

HOUR = 60 * MINUTE
CARRY_HOURS = 24
BASELINE_HOURS = 72

_SUFFIXES = ("", "_hours_since", "_baseline", "_trend")


def bins_hourly(timeline: Timeline, complete_through: datetime | None, max_stay: timedelta) -> Iterator[pl.DataFrame]:
    start = timeline.instants(STAY_START)
    counts = timeline.bin_counts(start, STAY_END, HOUR, complete_through, max_stay)
    for stays, versions in timeline.batches(counts):
        stay = timeline.stay[versions]
        hours = [
            (time[versions] - start[stay]) // HOUR for time in (timeline.time, timeline.known, timeline.superseded)
        ]
        owner, hour = numbered(counts[stays])
        features = np.full((len(MEASUREMENTS), len(_SUFFIXES), len(hour)), np.nan)
        edges = np.concatenate([[0], np.cumsum(counts[stays])])
        _fill(
            features, edges, stay - stays.start, timeline.concept[versions], np.stack(hours), timeline.value[versions]
        )
        owner += stays.start
        columns = [
            pl.Series(name + suffix, values, nan_to_null=True)
            for name, block in zip(MEASUREMENTS, features, strict=True)
            for suffix, values in zip(_SUFFIXES, block, strict=True)
        ]
        yield pl.DataFrame(timeline.keys(owner, "hour", hour, start[owner] + (hour + 1) * HOUR) + columns)


@njit(cache=True)
def _fill(
    features: np.ndarray, edges: np.ndarray, stay: np.ndarray, concept: np.ndarray, hours: np.ndarray, value: np.ndarray
) -> None:
    first = 0
    for i in range(1, len(stay) + 1):
        if i == len(stay) or stay[i] != stay[first] or concept[i] != concept[first]:
            rows = features[concept[first], :, edges[stay[first]] : edges[stay[first] + 1]]
            _fill_series(rows, hours[0, first:i], hours[1, first:i], hours[2, first:i], value[first:i])
            first = i


@njit(cache=True)
def _fill_series(
    rows: np.ndarray, hour: np.ndarray, known: np.ndarray, superseded: np.ndarray, value: np.ndarray
) -> None:
    """One concept of one stay. A version counts in the rows from `known` up to, but not including, `superseded`.

    Each measured hour keeps its median at the place of its first version. Going through the rows in order, only the
    medians that a version enters or leaves are computed again.
    """
    n = len(hour)
    changes = np.concatenate((known, superseded))
    order = np.argsort(changes, kind="mergesort")
    medians, scratch = np.full(n, np.nan), np.empty(n)
    done = reach = oldest = 0
    latest = previous = -1
    baseline = np.nan
    for row in range(max(changes[order[0]], 0), rows.shape[1]):
        changed = False
        while done < 2 * n and changes[order[done]] <= row:
            first = int(np.searchsorted(hour, hour[order[done] % n]))
            medians[first] = _median(first, row, hour, known, superseded, value, scratch)
            reach, done, changed = max(reach, first + 1), done + 1, True
        if changed:
            latest = _last_measured(medians, reach)
            previous = _last_measured(medians, latest)
        while oldest < n and hour[oldest] <= row - BASELINE_HOURS:
            oldest, changed = oldest + 1, True
        if changed:
            baseline = np.nanmean(medians[oldest:reach]) if latest >= oldest else np.nan
        if latest >= 0:
            rows[1, row], rows[2, row] = row - hour[latest], baseline
            if row - hour[latest] <= CARRY_HOURS:
                rows[0, row] = medians[latest]
                rows[3, row] = medians[latest] - medians[previous] if previous >= 0 else np.nan


@njit(cache=True)
def _median(
    first: int,
    row: int,
    hour: np.ndarray,
    known: np.ndarray,
    superseded: np.ndarray,
    value: np.ndarray,
    scratch: np.ndarray,
) -> float:
    count, i = 0, first
    while i < len(hour) and hour[i] == hour[first]:
        if known[i] <= row < superseded[i]:
            scratch[count] = value[i]
            count += 1
        i += 1
    if count <= 2:
        return (scratch[0] + scratch[count - 1]) / 2 if count else np.nan
    return float(np.median(scratch[:count]))


@njit(cache=True)
def _last_measured(medians: np.ndarray, before: int) -> int:
    i = before - 1
    while i >= 0 and np.isnan(medians[i]):
        i -= 1
    return i
