import pytest
from specs import at, tables


def test_an_hour_holds_its_median_with_baseline_and_trend():
    rows = tables("""
        encounter_id,time,type,value,unit
        e1,2024-03-01 08:30,heart_rate,70,/min
        e1,2024-03-01 11:00,heart_rate,80,/min
        e1,2024-03-01 11:30,heart_rate,120,/min
        e1,2024-03-01 11:59,heart_rate,90,/min
    """).hourly()
    columns = rows.select("heart_rate", "heart_rate_hours_since", "heart_rate_baseline", "heart_rate_trend")
    assert rows["hour"].to_list() == list(range(5 * 24))
    assert columns.row(0) == (70, 2, 70, None)
    assert columns.row(1) == (90, 0, (70 + 90) / 2, 90 - 70)
    assert columns.row(25) == (90, 24, (70 + 90) / 2, 90 - 70)
    assert columns.row(26) == (None, 25, (70 + 90) / 2, None)
    assert [columns.row(hour)[2] for hour in (69, 70, 72, 73)] == [(70 + 90) / 2, 90, 90, None]


def test_a_result_is_dated_when_drawn_but_seen_only_once_it_is_known():
    loaded = tables("""
        encounter_id,time,type,value,unit,recorded_time
        e1,2024-03-01 10:05,lactate,4,mmol/L,2024-03-01 11:40
    """)
    assert loaded.events.select("time", "known_time").row(0) == (at("10:05"), at("11:40"))
    assert loaded.hourly().select("end_time", "lactate", "lactate_hours_since").rows()[:2] == [
        (at("11:00"), None, None),
        (at("12:00"), 4, 1),
    ]


@pytest.mark.parametrize("event_id", ["", "gas-1"])
def test_a_correction_replaces_the_value_from_then_on_and_is_never_averaged_with_it(event_id):
    rows = tables(f"""
        encounter_id,time,type,value,unit,recorded_time,status,event_id
        e1,2024-03-01 10:10,ph,7.1,,,final,{event_id}
        e1,2024-03-01 10:10,ph,7.4,,2024-03-01 12:10,corrected,{event_id}
        e1,2024-03-01 10:10,ph,,,2024-03-01 14:10,retracted,{event_id}
    """).hourly()
    assert rows["ph"].to_list()[:5] == [7.1, 7.1, 7.4, 7.4, None]


def test_bins_are_closed_on_the_left():
    loaded = tables("""
        encounter_id,time,type,value,unit
        e1,2024-03-01 09:59:59,heart_rate,1,/min
        e1,2024-03-01 10:19:58.999,heart_rate,2,/min
        e1,2024-03-01 10:19:59,heart_rate,3,/min
        e1,2024-03-01 10:59:59.999,spo2,91,%
        e1,2024-03-01 11:00:00,spo2,92,%
    """)
    assert loaded.twenty()["heart_rate"].to_list()[:3] == [2, 3, None]
    assert loaded.hourly()["spo2"].to_list()[:2] == [91, 92]


def test_a_value_with_only_a_date_is_known_when_that_day_ends():
    loaded = tables("encounter_id,time,type,value,unit\ne1,2024-03-01,albumin,3,g/dL\n", timezone="Europe/Berlin")
    assert loaded.events.select("known_time", "time_note").row(0) == (at("23:00"), "date_only")
    assert loaded.hourly().drop_nulls("albumin")["end_time"][0] == at("2024-03-02 00:00")


def test_hours_run_from_icu_admission_to_icu_discharge_or_to_the_latest_time_known():
    rows = tables(
        "encounter_id,time,type,value,unit\nopen,2024-03-01 15:30,heart_rate,80,/min\n"
        "open,2025-03-01 15:30,heart_rate,80,/min\n",
        """
        encounter_id,patient_id,admit_time,discharge_time,icu_admit_time,icu_discharge_time,age,sex
        icu,p1,2024-03-01 10:00,2024-03-09 10:00,2024-03-02 00:30,2024-03-02 03:00,60,F
        open,p2,2024-03-01 10:00,,,,60,F
        silent,p3,2024-03-01 10:00,2024-03-01 12:00,,,60,F
        """,
    ).hourly()
    ends = dict(rows.group_by("encounter_id").agg("end_time").iter_rows())
    assert ends["icu"] == [at(f"2024-03-02 0{hour}:30") for hour in (1, 2, 3)]
    # The reading with a mistyped year does not stretch the stay.
    assert ends["open"] == [at(f"{hour}:00") for hour in range(11, 16)]
    assert ends["silent"] == [at("11:00"), at("12:00")]


def test_death_and_discharge_change_no_earlier_row():
    rows = tables(
        "encounter_id,time,type,value,unit\na,2024-03-01 10:30,spo2,90,%\nb,2024-03-01 10:30,spo2,90,%\n",
        """
        encounter_id,patient_id,admit_time,discharge_time,died,age,sex
        a,p1,2024-03-01 10:00,2024-03-01 13:00,1,60,F
        b,p2,2024-03-01 10:00,2024-03-05 10:00,0,60,F
        """,
    ).hourly()
    dies, lives = (rows.filter(encounter_id=name).drop("encounter_id") for name in "ab")
    assert dies.rows() == lives.head(3).rows()


def test_a_result_that_comes_after_discharge_adds_only_its_own_bin():
    rows = tables("""
        encounter_id,time,type,value,unit,recorded_time
        e1,2024-03-06 09:00,spo2,90,%,
        e1,2024-03-06 09:00,ferritin,300,ng/mL,2024-03-07 09:00
    """).twenty()
    assert rows.select("bin", "ferritin").rows() == [(0, None), (1, None), (2, None), (72, 300)]
