import pytest
from specs import at, tables

from lungcast.schemas.errors import UnreadableFileError

YEAR = "encounter_id,patient_id,admit_time,age,sex,hospital\ne1,p1,2024-01-01T00:00Z,60,F,North\n"


def loaded(*times, **options):
    rows = "".join(f'e1,"{time}",heart_rate,{60 + i},/min\n' for i, time in enumerate(times))
    return tables("encounter_id,time,type,value,unit\n" + rows, YEAR, **options)


@pytest.mark.parametrize(
    "time",
    [
        "2024-03-14T15:05:00Z",
        "2024-03-14 10:05-05:00",
        "2024-03-14T20:35:00.000000000+0530",
        "2024-03-14 15:05:00 UTC",
        "2024/3/14 15:05",
        "14.03.2024 15:05:00",
        "14/03/2024 15:05",
        "3/14/24 3:05 PM",
        "14-MAR-2024 15:05",
        "March 14th, 2024, 3:05 p.m.",
        "Thu, 14 Mar 2024 15:05:00 GMT",
        "20240314100500-0500",
        "202403141505",
    ],
)
def test_spellings_of_one_instant(time):
    assert loaded(time).column("time") == [at("2024-03-14 15:05")]


@pytest.mark.parametrize("time", ["2024-02-30 10:00", "2024-03-14 25:00", "yesterday", "45365.6", "10:30"])
def test_what_is_no_time_is_rejected_alone(time):
    assert loaded(time, "2024-03-14 15:05").values() == ["time cannot be read", 61]


def test_the_order_of_day_and_month_is_never_guessed():
    with pytest.raises(UnreadableFileError, match="date_order"):
        loaded("01/02/2024 10:00")
    with pytest.raises(UnreadableFileError, match="date_order"):
        loaded("13/02/2024 10:00", "02/13/2024 10:00")
    with pytest.raises(UnreadableFileError, match="date_order"):
        loaded("03/04/2024 10:00", "03/05/2024 10:00", "13/05/2024 10:00")
    assert loaded(*(f"{day}/02/2024" for day in (11, 12, 13))).column("time")[0] == at("2024-02-11 00:00")
    assert loaded("03/01/2024", "03/20/2024", "03/25/2024").column("time")[0] == at("2024-03-01 00:00")
    with pytest.raises(UnreadableFileError, match="date_order"):
        loaded(*["05/12/2024 10:00"] * 9, "05/13/2024 10:00")
    swapped = loaded("02/01/2024 10:00", *["02/13/2024 10:00"] * 10, "14/02/2024 10:00")
    assert (swapped.column("time")[0], swapped.values()[-1]) == (at("2024-02-01 10:00"), "time cannot be read")
    assert loaded("01/02/2024 10:00", mapping='date_order = "month_first"').column("time") == [at("2024-01-02 10:00")]


@pytest.mark.parametrize(
    ("time_format", "time"), [("excel", "45365.625"), ("unix", "1710428400"), ("%d|%m|%Y %Hh%M", "14|03|2024 15h00")]
)
def test_a_mapping_gives_the_format_of_other_times(time_format, time):
    stay = f"encounter_id,patient_id,admit_time,age,sex\ne1,p1,{time},60,F\n"
    found = tables(f"encounter_id,time,type,value,unit\ne1,{time},hr,60,\n", stay, f'time_format = "{time_format}"')
    assert found.column("time") == [at("2024-03-14 15:00")]


def test_when_clocks_change_the_later_instant_is_taken_and_flagged():
    found = loaded("2024-03-10 02:10", "2024-11-03 01:30", "2024-11-03T01:30-04:00", timezone="America/New_York")
    assert found.column("time") == [at("2024-03-10 07:10"), at("2024-11-03 06:30"), at("2024-11-03 05:30")]
    assert found.column("time_note") == ["clock_gap", "clock_repeat", None]


def test_each_hospital_may_have_its_own_zone():
    mapping = 'timezone = "Asia/Tokyo"\ntimezones.north = "America/Chicago"'
    assert loaded("2024-07-01 12:00", mapping=mapping).column("time") == [at("2024-07-01 17:00")]


def test_a_measurement_years_from_its_stay_is_rejected():
    assert loaded("1900-01-01 00:00").values() == ["time is over 1100 days from admission"]
