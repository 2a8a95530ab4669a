"""The rules for bins, written as plainly as possible. Times are whole minutes."""

from collections import defaultdict, namedtuple
from statistics import mean, median

Version = namedtuple("Version", "concept time recorded value status event_id")

RANK = {"final": 0, "corrected": 1, "retracted": 2}


def known(version):
    return max(version.time, version.time if version.recorded is None else version.recorded)


def is_corrected_from_the_start(version, versions):
    """A correction without a recorded time is known before the first recorded value, and yet it corrects that."""
    same = [v for v in versions if (v.concept, v.event_id, v.time) == (version.concept, version.event_id, version.time)]
    recorded = [known(v) for v in same if v.recorded is not None]
    is_first = version.status == "final" and version.recorded is not None and known(version) == min(recorded)
    return is_first and known(version) > version.time and any(v.status != "final" and v.recorded is None for v in same)


def standing(versions, before):
    """Of the versions in one file, those that count, going by what was known before this time."""
    events, last_known = defaultdict(list), {}
    for version in sorted(versions, key=lambda v: (known(v), RANK[v.status], v.recorded is not None)):
        if known(version) >= before or is_corrected_from_the_start(version, versions):
            continue
        event = (version.concept, version.event_id or version.time)
        current = events[event]
        said_already = any((v.time, v.value) == (version.time, version.value) for v in current)
        recorded_later = version.event_id and version.recorded is not None and known(version) != last_known.get(event)
        if version.status == "retracted":
            current.clear()
        elif version.status == "corrected":
            current[:] = current if said_already and [v.status for v in current] == ["corrected"] else [version]
        elif not said_already:
            current[:] = [version] if recorded_later else [*current, version]
        last_known[event] = known(version)
    return [version for current in events.values() for version in current]


def hourly_row(versions, concept, start, hour):
    """The value, hours since, baseline and trend."""
    by_hour = defaultdict(list)
    for version in standing(versions, before=start + 60 * (hour + 1)):
        if version.concept == concept:
            by_hour[(version.time - start) // 60].append(version.value)
    medians = [(h, median(values)) for h, values in sorted(by_hour.items())]
    if not medians:
        return None, None, None, None
    since = hour - medians[-1][0]
    value = medians[-1][1] if since <= 24 else None
    recent = [m for h, m in medians if h > hour - 72]
    trend = value - medians[-2][1] if value is not None and len(medians) > 1 else None
    return value, since, mean(recent) if recent else None, trend


def twenty_minute_value(versions, concept, start):
    fresh = [v for v in standing(versions, before=start + 20) if v.concept == concept and known(v) >= start]
    return max(fresh, key=lambda v: (v.time, known(v), v.value)).value if fresh else None
