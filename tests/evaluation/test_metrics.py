import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.special import logit
from sklearn import metrics as sk

from lungcast.pipelines.evaluation.bootstrap import Resamples
from lungcast.pipelines.evaluation.measures import measure
from lungcast.pipelines.evaluation.metrics import compare, evaluate
from lungcast.pipelines.evaluation.ranking import Ranking, ranked
from lungcast.schemas.errors import LungcastError
from lungcast.schemas.settings.evaluation import EvaluationSettings
from lungcast.schemas.tables.evaluation import COMPARISONS, METRICS

SETTINGS = EvaluationSettings()
ADDED = {"task": pl.lit("x"), "model": pl.lit("m"), "version": 1, "run_id": pl.lit("r")}


def by_metric(scored, threshold=0.3, settings=SETTINGS, subgroup="all"):
    rows = evaluate(scored, settings, {"t": threshold} if threshold else {}).filter(subgroup=subgroup)
    return rows.rows_by_key("metric", named=True, unique=True)


def scikit_learn(label, score, threshold, weight=None):
    weighted, flag = {"sample_weight": weight}, score >= threshold
    (_, false_alarms), (_, hits) = sk.confusion_matrix(label, flag, normalize="all", **weighted)
    return {
        "auroc": sk.roc_auc_score(label, score, **weighted),
        "auprc": sk.average_precision_score(label, score, **weighted),
        "sensitivity": sk.recall_score(label, flag, **weighted),
        "specificity": sk.recall_score(~label, ~flag, **weighted),
        "ppv": sk.precision_score(label, flag, **weighted),
        "npv": sk.precision_score(~label, ~flag, **weighted),
        "f1": sk.f1_score(label, flag, **weighted),
        "net_benefit": hits - false_alarms * threshold / (1 - threshold),
        "brier": sk.brier_score_loss(label, score, **weighted),
        "scaled_brier": sk.d2_brier_score(label, score, **weighted),
    }


def test_a_table_worked_by_hand(make_scored):
    scored = make_scored(6, label=[1, 0, 1, 0, 1, 0], score=[0.9, 0.8, 0.6, 0.6, 0.2, 0.1])
    found = by_metric(scored, 0.6, EvaluationSettings(min_events=2))
    expected = {
        "auroc": (3 + 1.5 + 1) / 9,
        "auprc": (1 + 2 / 4 + 3 / 5) / 3,
        "sensitivity": 2 / 3,
        "specificity": 1 / 3,
        "ppv": 2 / 4,
        "npv": 1 / 2,
        "net_benefit": 2 / 6 - 2 / 6 * 0.6 / 0.4,
        "brier": (0.01 + 0.64 + 0.16 + 0.36 + 0.64 + 0.01) / 6,
    }
    assert {name: found[name]["value"] for name in expected} == pytest.approx(expected)
    assert (found["ppv"]["n"], found["ppv"]["positives"], found["ppv"]["threshold"]) == (6, 3, 0.6)


@pytest.mark.parametrize("decimals", [1, 12])
def test_the_data_and_its_resamples_agree_with_scikit_learn(make_scored, decimals):
    scored = make_scored(patient_id=(np.arange(600) % 200).astype(str)).with_columns(pl.col("score").round(decimals))
    ranking, resamples = Ranking.of(next(ranked(scored))[1]), Resamples.draw(200, 1000, seed=3)
    found = measure(ranking, resamples, 0.3, 10, probabilities=True)
    weights = {0: None} | {r + 1: resamples.weights(r)[ranking.patient] for r in (0, 511, 512, 999)}
    for place, weight in weights.items():
        expected = scikit_learn(ranking.label, ranking.score, 0.3, weight)
        assert {name: found[name][place] for name in expected} == pytest.approx(expected, rel=1e-9)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 4)), max_size=25))
def test_rank_metrics_agree_with_scikit_learn_under_any_ties(pairs):
    pairs = sorted([*pairs, (True, 2), (False, 2)], key=lambda pair: -pair[1])
    label, score = np.array([pair[0] for pair in pairs]), np.array([pair[1] / 4 for pair in pairs])
    found = measure(Ranking(score, label, np.arange(len(pairs))), Resamples.draw(len(pairs), 1, 0), 0.5, 1, True)
    assert found["auroc"][0] == pytest.approx(sk.roc_auc_score(label, score))
    assert found["auprc"][0] == pytest.approx(sk.average_precision_score(label, score))


def test_calibration_agrees_with_statsmodels_and_its_clustered_intervals(make_scored):
    scored = pl.concat([make_scored(2000)] * 3)
    label, odds = scored["label"].to_numpy(), logit(scored["score"].to_numpy())
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": np.tile(np.arange(2000), 3)}}
    fits = {
        "calibration_slope": sm.GLM(label, sm.add_constant(odds), sm.families.Binomial()),
        "calibration_intercept": sm.GLM(label, np.ones(len(odds)), sm.families.Binomial(), offset=odds),
    }
    found = by_metric(scored)
    for name, model in fits.items():
        fit = model.fit(**clustered)
        assert found[name]["value"] == pytest.approx(fit.params[-1], abs=1e-6)
        assert [found[name]["low"], found[name]["high"]] == pytest.approx(fit.conf_int()[-1], abs=0.3 * fit.bse[-1])


@pytest.mark.parametrize("n", [500, 30_000])  # With more patients, their windows of weights overlap.
def test_the_interval_agrees_with_scipys_bootstrap(make_scored, n):
    scored = make_scored(n)
    errors = ((scored["score"] - scored["label"]) ** 2).to_numpy()
    expected = stats.bootstrap([errors], np.mean, n_resamples=1000, batch=100, method="percentile", rng=0)
    found = by_metric(scored)["brier"]
    assert (found["low"], found["high"]) == pytest.approx(expected.confidence_interval, abs=expected.standard_error / 3)


def test_repeating_a_patients_rows_adds_no_certainty(make_scored):
    once, often = by_metric(make_scored()), by_metric(pl.concat([make_scored()] * 24))
    for name, row in once.items():
        assert (often[name]["low"], often[name]["high"]) == pytest.approx((row["low"], row["high"]))
    assert (often["auroc"]["n"], often["auroc"]["patients"]) == (24 * 600, 600)


def test_one_id_at_two_sites_is_two_patients(make_scored):
    assert by_metric(pl.concat([make_scored(), make_scored(site="other")]))["auroc"]["patients"] == 1200


def test_results_depend_on_the_seed_but_not_on_row_order_or_other_targets(make_scored):
    scored = make_scored(sex=["female", "male"] * 300).with_columns(pl.col("score").round(1))
    expected = evaluate(scored, SETTINGS)
    other = make_scored(900, seed=1, target="u", sex="male").with_columns(pl.col("patient_id") + "x")
    mixed = pl.concat([other, scored]).sample(fraction=1, shuffle=True, seed=1)
    assert_frame_equal(evaluate(mixed, SETTINGS).filter(target="t"), expected, check_exact=True)
    assert evaluate(scored, EvaluationSettings(seed=1))["low"][0] != expected["low"][0]


def test_each_subgroup_holds_its_own_rows(make_scored):
    scored = make_scored(
        site=["s", "s", "r"] * 200,
        hospital=["s", "H", "H"] * 200,
        sex=["female", None] * 300,
        age=[17.9, 18, 64.9, 65, 90, None] * 100,
        race=None,
    )
    age = pl.col("age")
    members = {
        "all": pl.lit(True),
        "hospital=s": pl.col("hospital") == "s",
        "hospital=s/H": (pl.col("site") == "s") & (pl.col("hospital") == "H"),
        "hospital=r/H": pl.col("site") == "r",
        "sex=female": pl.col("sex") == "female",
        "sex=unknown": pl.col("sex").is_null(),
        "age=under 18": age == 17.9,
        "age=18-44": age == 18,
        "age=45-64": age == 64.9,
        "age=65-79": age == 65,
        "age=80+": age == 90,
        "age=unknown": age.is_null(),
    }
    parts = {name: scored.filter(rule) for name, rule in members.items()}
    found = dict(evaluate(scored, SETTINGS).filter(metric="auroc").select("subgroup", "value").rows())
    assert found == pytest.approx(
        {name: sk.roc_auc_score(part["label"], part["score"]) for name, part in parts.items()}
    )


def test_known_and_later_cases_are_each_judged_against_the_non_cases(make_scored):
    known = [True] * 20 + [False] * 30 + [None] * 10 + [None] * 40
    scored = make_scored(100, label=[1] * 60 + [0] * 40, known=known, score=[0.9] * 20 + [0.5] * 80)
    found = evaluate(scored, SETTINGS).filter(metric="auroc").select("subgroup", "n", "positives", "value")
    assert found.rows()[1:] == [("cases=later", 70, 30, 0.5), ("cases=known", 60, 20, 1.0)]


@pytest.mark.parametrize(("cases", "enough"), [(0, False), (9, False), (10, True), (90, True), (91, False)])
def test_too_few_patients_on_either_side_gives_no_number(make_scored, cases, enough):
    hours = pl.concat([make_scored(100, label=np.arange(100) < cases)] * 24)
    found = evaluate(hours, SETTINGS, {"t": 0.3})
    assert found["positives"].to_list() == [24 * cases] * 12
    assert found.select("value", "low", "high").null_count().row(0) == ((0,) * 3 if enough else (12,) * 3)
    assert found["note"].to_list() == [None if enough else "not enough data"] * 12


def test_a_metric_that_cannot_be_given_says_why(make_scored):
    scored = make_scored()
    assert by_metric(scored, None)["sensitivity"]["note"] == "not enough data to choose a threshold"
    assert by_metric(scored, 0.999)["ppv"]["note"] == "not enough data"
    points = by_metric(scored.with_columns(pl.col("score") * 24), 8)
    assert points["brier"]["note"] == points["net_benefit"]["note"] == "the scores are not probabilities"
    assert points["auroc"] == by_metric(scored)["auroc"]
    constant = by_metric(make_scored(score=0.2))
    assert (constant["auroc"]["value"], constant["calibration_slope"]["note"]) == (0.5, "no finite fit")


def test_a_perfect_result_on_few_cases_is_not_certain(make_scored):
    found = by_metric(make_scored(100, label=[1] * 12 + [0] * 88, score=[1.0] * 12 + [0.0] * 88))
    exact = stats.binomtest(12, 12).proportion_ci()
    assert (found["sensitivity"]["low"], found["sensitivity"]["high"]) == pytest.approx(exact)
    assert found["auroc"]["low"] == pytest.approx(exact.low)
    assert found["calibration_slope"]["note"] == "no finite fit"


def test_undecided_labels_and_abstentions_are_left_out(make_scored):
    scored = make_scored()
    extra = [scored.with_columns(pl.lit(None, scored[name].dtype).alias(name)) for name in ("label", "score", "split")]
    assert_frame_equal(evaluate(pl.concat([scored, *extra]), SETTINGS), evaluate(scored, SETTINGS))
    assert evaluate(scored.clear(), SETTINGS).is_empty()


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"score": np.nan}, "NaN"), ({"label": 3}, "neither 0 nor 1"), ({"patient_id": None}, "patient_id")],
)
def test_bad_input_is_refused(make_scored, columns, message):
    with pytest.raises(LungcastError, match=message):
        evaluate(make_scored(**columns), SETTINGS)


def delong_error(label, first, second):
    wins = [np.sign(score[label][:, None] - score[~label]) / 2 for score in (first, second)]
    gap = wins[0] - wins[1]
    return np.sqrt(gap.mean(1).var(ddof=1) / label.sum() + gap.mean(0).var(ddof=1) / (~label).sum())


def test_a_paired_comparison_agrees_with_delongs_test(make_scored):
    scored = make_scored(1500)
    baseline = scored.with_columns(pl.col("score") * np.random.default_rng(1).uniform(0.8, 1, 1500))
    label, first, second = scored["label"].to_numpy(), scored["score"].to_numpy(), baseline["score"].to_numpy()
    gap, error = sk.roc_auc_score(label, first) - sk.roc_auc_score(label, second), delong_error(label, first, second)
    found = compare(scored, baseline.reverse(), EvaluationSettings(resamples=4000)).row(0, named=True)
    assert (found["metric"], found["difference"]) == ("auroc", pytest.approx(gap))
    assert (found["low"], found["high"]) == pytest.approx((gap - 1.96 * error, gap + 1.96 * error), abs=error / 5)
    assert found["p"] == pytest.approx(2 * stats.norm.sf(abs(gap) / error), rel=0.2, abs=0.005)


def test_only_predictions_that_both_models_made_are_compared(make_scored):
    scored = make_scored()
    abstaining = scored.with_columns(pl.when(pl.int_range(pl.len()) >= 100).then("score"))
    found = compare(abstaining, scored.head(500), SETTINGS)
    assert found.select("n", "difference", "low", "high", "p").rows() == [(400, 0, 0, 0, 1)] * 3
    assert compare(scored.head(20), scored, SETTINGS)["note"].to_list() == ["not enough data"] * 3
    with pytest.raises(LungcastError, match="two scores"):
        compare(scored, pl.concat([scored, scored]), SETTINGS)


def test_results_fill_their_tables(make_scored):
    scored = make_scored()
    assert evaluate(scored, SETTINGS).with_columns(**ADDED).select(METRICS.schema.names()).shape == (12, 16)
    compared = compare(scored, scored, SETTINGS).with_columns(**ADDED, baseline=pl.lit("b"), baseline_version=1)
    assert set(compared.columns) == set(COMPARISONS.schema)
