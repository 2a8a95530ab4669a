import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from lungcast.pipelines.evaluation.curves import curves
from lungcast.schemas.settings.evaluation import EvaluationSettings

SETTINGS = EvaluationSettings()


def test_curves_are_points_of_scikit_learns(make_scored):
    scored = make_scored(5000)
    label, score = scored["label"], scored["score"]
    found = curves(scored, SETTINGS)
    roc, recall, calibration = (found.filter(curve=name) for name in ("roc", "precision_recall", "calibration"))

    rate, sensitivity, _ = sk.roc_curve(label, score, drop_intermediate=False)
    assert set(roc.select("x", "y").rows()) <= set(zip(rate, sensitivity, strict=True))
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(sk.roc_auc_score(label, score), abs=0.002)
    assert set(recall.select("y", "x").rows()) <= set(zip(*sk.precision_recall_curve(label, score)[:2], strict=True))
    expected = calibration_curve(label, score, n_bins=10, strategy="quantile")
    assert pytest.approx(np.array(expected)) == calibration.select("y", "x").to_numpy().T
    assert 200 < found.height < 300


def test_the_decision_curve_by_hand(make_scored):
    scored = make_scored(100, label=[1] * 20 + [0] * 80, score=[0.2] * 15 + [0.1] * 65 + [0.2] * 20)
    point = curves(scored, SETTINGS).filter(curve="decision", x=0.2).select("y", "reference").row(0)
    assert point == pytest.approx((0.15 - 0.20 / 4, 0.2 - 0.8 / 4))


def test_too_few_events_give_no_curve_and_points_scores_give_two(make_scored):
    assert curves(make_scored(20), SETTINGS).is_empty()
    points = make_scored().with_columns((pl.col("score") * 24).round())
    assert set(curves(points, SETTINGS)["curve"]) == {"roc", "precision_recall"}
