from datetime import timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from reference_bins import Version, hourly_row, known, twenty_minute_value
from specs import at, tables

CONCEPTS = ("heart_rate", "spo2")
ADMIT = at("10:00")
HOURS = 80

# Few distinct times and values, on and beside the edges of bins, so that versions collide and tie often.
minutes = st.builds(
    lambda hour, minute: 60 * hour + minute,
    st.sampled_from([-75, -1, 0, 1, 2, 26, 73]),
    st.sampled_from([0, 19, 20, 59]),
)
version = st.builds(
    Version,
    concept=st.sampled_from(CONCEPTS),
    time=minutes,
    recorded=st.none() | minutes,
    value=st.sampled_from([60, 75, 90, 99]),
    status=st.sampled_from(["final", "final", "final", "corrected", "retracted"]),
    event_id=st.sampled_from(["", "", "a", "b"]),
)


@st.composite
def histories(draw):
    versions = draw(st.lists(version, min_size=1, max_size=10))
    return versions + [
        draw(version)._replace(concept=v.concept, time=v.time, event_id=v.event_id)
        for v in draw(st.lists(st.sampled_from(versions), max_size=8))
    ]


def time(minute):
    return "" if minute is None else (ADMIT + timedelta(minutes=minute)).isoformat()


def load(stays):
    encounters = ["encounter_id,patient_id,admit_time,discharge_time,age,sex"]
    encounters += [f"e{i},p{i},{time(0)},{time(60 * HOURS)},60,F" for i in range(len(stays))]
    events = ["encounter_id,time,type,value,unit,recorded_time,status,event_id", f"e0,{time(-9999)},medication,x,,,,"]
    events += [
        f"e{i},{time(v.time)},{v.concept},{v.value},,{time(v.recorded)},{v.status},{v.event_id}"
        for i, versions in enumerate(stays)
        for v in versions
    ]
    return tables("\n".join([*events, ""]), "\n".join([*encounters, ""]))


@settings(max_examples=60)
@given(st.lists(histories(), min_size=1, max_size=4))
def test_both_kinds_of_bin_follow_the_plain_rules(stays):
    loaded = load(stays)
    hourly, twenty = loaded.hourly(), loaded.twenty()
    for i, versions in enumerate(stays):
        rows = twenty.filter(encounter_id=f"e{i}")
        origin = min((known(v) for v in versions if v.status != "retracted"), default=None)
        assert rows["end_time"].first() == (None if origin is None else ADMIT + timedelta(minutes=origin + 20))
        assert rows["bin"].to_list() == list(range(rows.height))
        for concept in CONCEPTS:
            assert rows[concept].to_list() == [
                twenty_minute_value(versions, concept, origin + 20 * b) for b in rows["bin"]
            ]
            columns = [concept, f"{concept}_hours_since", f"{concept}_baseline", f"{concept}_trend"]
            expected = [pytest.approx(hourly_row(versions, concept, 0, hour)) for hour in range(HOURS)]
            assert hourly.filter(encounter_id=f"e{i}").select(columns).rows() == expected


@settings(max_examples=30)
@given(histories(), minutes)
def test_nothing_known_after_a_time_changes_a_row_that_ends_by_then(versions, cut):
    whole, so_far = load([versions]), load([[v for v in versions if known(v) < cut]])
    by_then = pl.col("end_time") <= ADMIT + timedelta(minutes=cut)
    assert_frame_equal(whole.hourly().filter(by_then), so_far.hourly().filter(by_then))
    assert_frame_equal(whole.twenty().filter(by_then), so_far.twenty().filter(by_then))


@settings(max_examples=30)
@given(histories(), st.randoms())
def test_order_and_repetition_of_rows_change_nothing(versions, random):
    # Of two corrections that are known at once, the later line wins.
    versions = list({(v.concept, known(v)) if v.status == "corrected" else v: v for v in versions}.values())
    shuffled = versions + random.sample(versions, len(versions) // 2)
    random.shuffle(shuffled)
    columns = ["concept", "time", "known_time", "superseded_time", "value", "status", "event_id"]
    assert_frame_equal(load([versions]).events[columns], load([shuffled]).events[columns], check_row_order=False)
