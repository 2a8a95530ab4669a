import pytest

from lungcast.pipelines.surgery.labels import label_surgery
from lungcast.schemas.settings.study import SurgeryLabelSettings

VENTILATOR = {"oxygen_device": "IMV", "peep": 5, "fio2": 0.5}


def labels(chart, *notes, through=None, definition="berlin", **stay):
    rows = label_surgery(*chart(*notes, **stay), chart.at(through), SurgeryLabelSettings(definition=definition))
    return rows.rows_by_key("target", named=True, unique=True)


def charted(hour, **values):
    return [(hour, concept, value) for concept, value in values.items() if value is not None]


@pytest.mark.parametrize(
    ("reading", "berlin", "global_2024"),
    [
        *(
            ({"pao2": ratio / 2}, grade, grade)
            for ratio, grade in {301: 0, 300: 1, 201: 1, 200: 2, 101: 2, 100: 3}.items()
        ),
        ({"pao2": 84, "fio2": 0.28}, 1, 1),
        ({"pao2": 90, "peep": 4}, 0, 0),
        ({"pao2": 90, "peep": None}, 2, 2),
        ({"pao2": 90, "oxygen_device": None}, 2, 2),
        ({"pao2": 90, "oxygen_device": "Not ventilated"}, 0, 0),
        ({"pao2": 90, "oxygen_device": "Venturi mask"}, 0, 0),
        ({"pao2": 90, "oxygen_device": "Non-invasive ventilation"}, 1, 1),
        ({"pao2": 90, "oxygen_device": "CPAP", "peep": 4}, 0, 0),
        ({"pao2": 90, "oxygen_device": "High Flow NC", "o2_flow": 30}, 0, 1),
        ({"pao2": 90, "oxygen_device": "High Flow NC", "o2_flow": 29}, 0, 0),
        *(
            ({"spo2": 90, "fio2": 90 / ratio}, None, grade)
            for ratio, grade in {316: 0, 315: 1, 236: 1, 235: 2, 149: 2, 148: 3}.items()
        ),
        ({"spo2": 97}, None, 2),
        ({"spo2": 98}, None, None),
    ],
)
def test_grades_on_both_sides_of_every_cut(chart, reading, berlin, global_2024):
    notes = charted(2, **VENTILATOR | reading)
    for definition, grade in (("berlin", berlin), ("global", global_2024)):
        found = labels(chart, *notes, definition=definition)
        expected = [grade, *(None if grade is None else grade >= least for least in (1, 2, 3))]
        names = ("oxygenation_grade", "oxygenation_criterion_met", "moderate_or_severe", "severe")
        assert [found[name]["value"] for name in names] == expected


@pytest.mark.parametrize(("hour", "met"), [(-0.1, 0), (0, 1), (168, 1), (168.1, 0)])
def test_the_window_is_the_week_after_the_operation(chart, hour, met):
    found = labels(chart, *charted(9, **VENTILATOR, pao2=200), *charted(hour, **VENTILATOR, pao2=90))
    label = found["oxygenation_criterion_met"]
    assert (label["time"], label["value"], label["onset_time"]) == (chart.at(0), met, chart.at(hour) if met else None)


@pytest.mark.parametrize(("fio2_hour", "grade"), [(1, 2), (0.9, None), (5.1, None)])
def test_a_gas_needs_an_fio2_from_the_four_hours_before(chart, fio2_hour, grade):
    notes = [(fio2_hour, "fio2", 0.5), *charted(5, oxygen_device="IMV", pao2=90)]
    assert labels(chart, *notes)["oxygenation_grade"]["value"] == grade


def test_a_corrected_gas_does_not_count(chart):
    wrong, right = (2, "pao2", 60, {"superseded_time": 3}), (2, "pao2", 160, {"known_time": 3, "status": "corrected"})
    assert labels(chart, *charted(2, **VENTILATOR), wrong, right)["oxygenation_grade"]["value"] == 0


def test_an_open_stay_is_undecided_until_its_window_ends(chart):
    def values(through):
        found = labels(chart, *charted(2, **VENTILATOR, pao2=140), through=through, discharge=None)
        return [found[name]["value"] for name in ("oxygenation_criterion_met", "severe", "oxygenation_grade") if found]

    assert [values(-1), values(167), values(168)] == [[], [1, None, None], [1, 0, 1]]


@pytest.mark.parametrize(("pao2", "coded", "label"), [(90, 30, 1), (90, None, 1), (90, 200, 0), (200, 30, 0)])
def test_the_label_that_also_needs_a_diagnosis(chart, pao2, coded, label):
    found = labels(chart, *charted(2, **VENTILATOR, pao2=pao2), (coded, "diagnosis", "J80"))
    assert found["met_and_coded_ards"]["value"] == label


@pytest.mark.parametrize(
    ("operation", "arrival", "predicted"),
    [
        ({"text": "Mitral valve repair"}, 1, 0),
        ({"text": "02100Z9"}, None, 0),
        ({"text": "36.15", "end_time": None}, 1, 1),
        ({"end_time": None}, -20, None),
        ({"text": "Gastric bypass"}, 1, None),
        ({"text": "TAVR"}, 1, None),
        ({"text": "Transcatheter aortic valve replacement"}, 1, None),
        ({"status": "retracted"}, 1, None),
    ],
)
def test_which_operations_count_and_when_they_end(chart, operation, arrival, predicted):
    found = labels(chart, operation=operation, icu_admit_time=arrival)
    assert {row["time"] for row in found.values()} == {chart.at(predicted)} - {None}
