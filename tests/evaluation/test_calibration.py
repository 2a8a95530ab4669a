import json

import numpy as np
import polars as pl
import pytest
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from lungcast.pipelines.evaluation.calibration import calibrate, choose_thresholds, fit_calibration
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.settings.evaluation import EvaluationSettings

SETTINGS = EvaluationSettings()


def test_platt_scaling_agrees_with_scikit_learn_after_a_trip_through_json(make_scored):
    scored = make_scored(split="validation")
    odds, label = logit(scored["score"].to_numpy())[:, None], scored["label"].to_numpy()
    expected = CalibratedClassifierCV(FrozenEstimator(LogisticRegression().fit(odds, label))).fit(odds, label)
    fits = json.loads(json.dumps(fit_calibration(scored, SETTINGS), allow_nan=False))
    assert calibrate(scored, fits)["score"].to_numpy() == pytest.approx(expected.predict_proba(odds)[:, 1], abs=1e-4)


def test_only_validation_rows_are_fitted_on(make_scored):
    validation = make_scored(split="validation")
    everything = pl.concat([validation, make_scored(seed=1), make_scored(seed=2, split="train")])
    assert fit_calibration(everything, SETTINGS) == fit_calibration(validation, SETTINGS)
    assert choose_thresholds(everything, SETTINGS) == choose_thresholds(validation, SETTINGS)


@pytest.mark.parametrize("cases", [0, 9, 600])
def test_with_too_few_events_scores_pass_unchanged_and_get_no_threshold(make_scored, cases):
    rare = make_scored(split="validation", label=np.arange(600) < cases, target="rare")
    scored = pl.concat([rare, make_scored(split="validation")])
    fits = fit_calibration(scored, SETTINGS)
    assert {target: fit["fitted"] for target, fit in fits.items()} == {"rare": False, "t": True}
    assert (calibrate(scored, fits)["score"] == scored["score"]).to_list() == [True] * 600 + [False] * 600
    assert list(choose_thresholds(scored, SETTINGS)) == ["t"]


def test_separated_classes_give_platts_soft_labels(make_scored):
    scored = make_scored(60, split="validation", label=[1] * 20 + [0] * 40, score=[1.0] * 20 + [0.0] * 40)
    found = calibrate(scored, fit_calibration(scored, SETTINGS))["score"]
    assert (found[0], found[-1]) == pytest.approx((21 / 22, 1 / 42), abs=1e-5)


@pytest.mark.parametrize("score", [1 - pl.col("score"), pl.lit(0.9)])
def test_useless_scores_keep_their_order_and_shrink_to_the_prevalence(make_scored, score):
    scored = make_scored(split="validation").with_columns(score=score)
    found = calibrate(scored, fit_calibration(scored, SETTINGS))["score"]
    assert found.rank().equals(scored["score"].rank())
    assert found.to_numpy() == pytest.approx(scored["label"].mean(), abs=0.02)


def test_an_abstention_stays_null_and_no_rows_stay_none(make_scored):
    fits = fit_calibration(make_scored(split="validation"), SETTINGS)
    assert calibrate(make_scored(2, score=[None, 0.5]), fits)["score"].is_null().to_list() == [True, False]
    assert calibrate(make_scored().clear(), fits).is_empty()


def test_logits_are_refused(make_scored):
    with pytest.raises(LungcastError, match="between 0 and 1"):
        fit_calibration(make_scored(split="validation").with_columns(pl.col("score") - 0.5), SETTINGS)


@pytest.mark.parametrize(("sensitivity", "threshold"), [(0.8, 0.3), (0.7, 0.4), (0.71, 0.3), (0.01, 1.0)])
def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(make_scored, sensitivity, threshold):
    scored = make_scored(20, split="validation", label=[1] * 10 + [0] * 10, score=np.tile(np.arange(1, 11) / 10, 2))
    assert choose_thresholds(scored, EvaluationSettings(sensitivity=sensitivity)) == {"t": threshold}
