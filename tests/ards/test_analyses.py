from itertools import permutations

import numpy as np
import polars as pl
import pytest
from toy import network

from lungcast.pipelines.ards.cohort import stays_of
from lungcast.pipelines.ards.experiments import fewer_targets, hospitals_left_out, variant
from lungcast.pipelines.ards.explanations import attention_rows, shapley
from lungcast.pipelines.ards.phenotypes import find_phenotypes
from lungcast.pipelines.training.examples import Examples
from lungcast.schemas.settings.ards import TARGETS, ExplanationSettings
from lungcast.schemas.settings.evaluation import EvaluationSettings


def test_shapley_values_approach_those_of_all_orders():
    steps = np.array([[1, 2, 0, -1, 3, 1, 1, 0, 1, 1], [2, 0, 0, 1, -1, 1, 0, 0, 1, 1]], np.float32)

    def predict(examples):
        return np.array([np.tanh(s[0, 0] * s[0, 1] * s[1, 3]) + s[:, 4].max() + s[0, 5] for s in examples])

    def worth(present):
        return predict(Examples(steps * [*(i in present for i in range(5)), *[1] * 5], np.array([2])))[0]

    orders = list(permutations(range(5)))
    exact = [np.mean([worth(o[: o.index(i) + 1]) - worth(o[: o.index(i)]) for o in orders]) for i in range(5)]
    base, values = shapley(predict, steps, orders=400, seed=0)
    assert base == 1
    assert base + values.sum() == pytest.approx(worth(range(5)))
    np.testing.assert_allclose(values, exact, atol=0.04)


def test_attention_counts_back_from_the_last_step_and_lists_what_its_peak_measured():
    steps = np.array([[1, 2, 1, 1], [0, -3, 0, 1], [5, 6, 1, 1]])
    rows = [tuple(row.values()) for row in attention_rows(steps, np.array([0.2, 0.5, 0.3]), ["a", "b"])]
    assert rows == [("attention", -2, 0.2), ("attention", -1, 0.5), ("attention", 0, 0.3), ("peak_value", -1, "b", -3)]


def test_real_clusters_are_stable_and_arbitrary_ones_are_not():
    noise, settings = np.random.default_rng(0).normal(size=(90, 8)), ExplanationSettings(cluster_resamples=10)
    truth = np.repeat([0, 1, 2], [20, 40, 30])
    places, overlaps = find_phenotypes(noise + 20 * np.eye(8)[truth], np.arange(90), settings, 0)
    assert places["cluster"].to_list() == ["CAB"[group] for group in truth]
    assert overlaps["jaccard"].min() == 1
    assert find_phenotypes(noise, np.arange(90), settings, 0)[1]["jaccard"].mean() < 0.6
    assert find_phenotypes(noise * 0, np.arange(90), settings, 0) is None


def test_the_worst_targets_are_dropped_but_never_the_first():
    model = variant(network(), "", "main", list("abcde"))
    assert fewer_targets(model, np.array([0.5, 0.7, np.nan, 0.6, 0.9]), 3).targets == ["a", "b", "e"]


@pytest.mark.parametrize(("most", "folds"), [(10, 5), (2, 2)])
def test_each_hospital_is_left_out_once(most, folds):
    stays = pl.DataFrame({"site": "s", "hospital": list("abcde") * 20, "patient_id": list(map(str, range(100)))})
    sides = list(hospitals_left_out(stays, most, EvaluationSettings()))
    assert len(sides) == folds
    assert sorted(h for fold in sides for h in fold.filter(side="external")["hospital"]) == sorted(stays["hospital"])
    assert all(
        (fold.group_by("hospital").agg(n=(pl.col("side") == "external").sum())["n"] % 20 == 0).all() for fold in sides
    )


def test_a_site_that_sends_no_diagnoses_has_no_label_for_them():
    encounters = pl.DataFrame({"site": ["coded", "uncoded"], "encounter_id": "a"})
    labels = encounters.join(pl.DataFrame({"target": TARGETS, "value": 0.0, "time": 0, "onset_time": 0}), how="cross")
    stays = stays_of(encounters, labels, {"diagnosis": ["coded"], "spo2": ["coded", "uncoded"]})
    assert stays.select("ards_5", "sepsis_7", "hypoxemia_8").rows() == [(0, 0, 0), (None, None, 0)]
