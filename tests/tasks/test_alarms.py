import numpy as np
import polars as pl
import pytest
from hourly import at
from sklearn.metrics import roc_auc_score

from lungcast.pipelines.tasks.alarms import choose_threshold, policy_metrics, with_alarms
from lungcast.schemas.contract import TIME
from lungcast.schemas.settings.evaluation import EvaluationSettings
from lungcast.schemas.settings.tasks import Alarms

SETTINGS = EvaluationSettings(min_events=2, resamples=100)


def stream(*stays, threshold=0.5, horizon=24):
    """Each stay is its hourly scores, with None where indeterminate, and the hour of its onset."""
    rows = [
        {"encounter_id": f"{number:04}", "patient_id": str(number), "time": at(hour), "onset_time": at(onset)}
        | {"score": 1.0 if score is None else float(score), "indeterminate": score is None}
        | {"label": float(onset is not None and onset - hour <= horizon)}
        for number, (scores, onset) in enumerate(stays)
        for hour, score in enumerate(scores)
    ]
    names = {"site": pl.lit("s"), "target": pl.lit("t"), "split": pl.lit("test"), "threshold": pl.lit(threshold, float)}
    return pl.DataFrame(rows, schema_overrides={"onset_time": TIME}).with_columns(**names)


def values(rows, **policy):
    return dict(policy_metrics(rows, Alarms(**policy), 1, SETTINGS).select("metric", "value").rows())


def test_an_alarm_silences_six_hours_of_its_own_stay_and_an_indeterminate_score_none():
    rows = with_alarms(stream(([0, 0.5] + [1] * 14, None), ([None, 0.9, 0.9], None)).reverse(), Alarms())
    assert rows.filter("alarm").select("encounter_id", pl.col("time").dt.hour()).rows() == [
        *(("0000", 1), ("0000", 8), ("0000", 15), ("0001", 1))
    ]
    assert not with_alarms(stream(([1], None), threshold=None), Alarms())["alarm"].any()


def test_encounter_metrics_by_hand():
    found = values(
        stream(
            ([0] * 20 + [1] * 10, 30),  # alarms 10 and 3 hours ahead
            ([0] * 8 + [1, 0], 10),
            ([0] * 5 + [1, 1] + [0] * 23, 30),  # 25 hours ahead is too early, and silences the next
            ([1] + [0] * 9, None),
            ([0] * 8, None),
            ([None] * 8, None),
        )
    )
    expected = {"encounter_sensitivity": 2 / 3, "encounter_specificity": 2 / 3, "encounter_ppv": 2 / 3}
    expected |= {"lead_hours": (10 + 2) / 2, "alarms_per_patient_day": 5 / 4, "abstention": 8 / 96}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_the_threshold_is_the_highest_that_catches_enough_stays():
    cases = [([0, peak, 0], 3) for peak in (0.9, 0.8, 0.7, 0.6)] + [([0] * 5 + [0.95, 0.85] + [0] * 23, 30)]
    rows = stream(*cases, ([0.99], None), ([0.1], None))
    assert choose_threshold(rows, Alarms(), SETTINGS) == 0.7
    assert choose_threshold(rows, Alarms(silence_hours=0), SETTINGS) == 0.8
    assert choose_threshold(rows, Alarms(), EvaluationSettings()) is None
    easiest = pl.when(pl.col("encounter_id") == "0000").then(pl.lit("a reason"))
    assert choose_threshold(rows.with_columns(excluded=easiest), Alarms(), SETTINGS) == 0.6
    assert choose_threshold(rows.with_columns(excluded=pl.lit("a reason")), Alarms(), SETTINGS) == 0.7


def random_stays(signal, hours=96, count=300):
    rng = np.random.default_rng(1)
    onsets = [hours if number % 3 == 0 else None for number in range(count)]
    return [(rng.normal(size=hours) + signal * (np.arange(hours) >= (o or 999) - 24), o) for o in onsets]


def test_the_policy_auroc_is_the_plain_one_without_silence_and_crediting_early_alarms_flatters_noise():
    rows = stream(*random_stays(1))
    plain = roc_auc_score(rows["label"], rows["score"])
    assert values(rows, silence_hours=0, early_hours=0)["policy_auroc"] == pytest.approx(plain, abs=0.002)
    assert values(rows)["policy_auroc_shuffled"] == pytest.approx(0.5, abs=0.03)
    assert values(rows, credit_early=True)["policy_auroc_shuffled"] > 0.62


def challenge_utility(labels, alarms):
    """The challenge's rule, hour by hour."""
    onset, total = labels.index(1) + 6 if 1 in labels else None, 0
    for hour, alarm in enumerate(alarms):
        if onset is None:
            total -= 0.05 * alarm
        elif hour <= onset - 6:
            total += max((hour - onset + 12) / 6, -0.05) * alarm
        elif hour <= onset + 3:
            total += (onset + 3 - hour) / 9 if alarm else -2 * (hour - onset + 6) / 9
    return total


def test_utility_and_its_threshold_against_the_challenges_rule():
    rng = np.random.default_rng(2)
    stays = [(rng.random(30).round(1), int(rng.integers(6, 35)) if number % 4 == 0 else None) for number in range(40)]
    rows = stream(*stays, horizon=6)
    labels = [part["label"].to_list() for part in rows.partition_by("encounter_id")]

    def total(alarms):
        return sum(challenge_utility(own, alarms(*stay)) for own, stay in zip(labels, stays, strict=True))

    def utility(threshold):
        best = total(lambda _, onset: [onset is not None and -12 <= hour - onset <= 3 for hour in range(30)])
        idle = total(lambda scores, _: scores > 9)
        return (total(lambda scores, _: scores >= threshold) - idle) / (best - idle)

    assert values(rows, threshold="utility")["utility"] == pytest.approx(utility(0.5))
    chosen = choose_threshold(rows, Alarms(threshold="utility"), SETTINGS)
    assert utility(chosen) == pytest.approx(max(utility(level / 10) for level in range(11)))


def test_too_few_events_give_no_number():
    found = policy_metrics(stream(([1], 3), ([0], None)), Alarms(), 1, SETTINGS)
    assert found.select("value", "note").unique().rows() == [(None, "not enough data")]
