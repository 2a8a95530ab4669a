"""Imputation, forests, stored models and tests, each against an independent answer."""

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost
from scipy import stats
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import roc_auc_score

from lungcast.pipelines.study import trees
from lungcast.pipelines.study.description import difference
from lungcast.pipelines.study.forests import Sample, grow_cascade, grow_forest
from lungcast.pipelines.study.preparation import Imputer, Preparation
from lungcast.pipelines.study.selection import select_features
from lungcast.schemas.settings.study import SelectionSettings


def sample_of(x, label, patient=None):
    patient = np.arange(len(x)) if patient is None else patient
    return Sample(x.astype(np.float32), label.astype(float), patient, np.ones(len(x)))


def signal(rows, seed):
    draw = np.random.default_rng(seed)
    x = draw.normal(size=(rows, 5)).round(1).astype(np.float32)
    return x, (2 * x[:, 0] + x[:, 1] + draw.logistic(size=rows) > 1).astype(int)


def test_copied_trees_predict_what_their_libraries_do():
    (x, label), (new, _) = signal(300, 0), signal(300, 1)
    for copy, model in (
        (trees.from_gbdt, GradientBoostingClassifier(n_estimators=10)),
        (trees.from_adaboost, AdaBoostClassifier(n_estimators=10)),
        (lambda model: trees.from_xgboost(model.get_booster()), xgboost.XGBClassifier(n_estimators=10, n_jobs=1)),
        (
            lambda model: trees.from_lightgbm(model.booster_),
            lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1),
        ),
    ):
        expected = model.fit(x, label).predict_proba(new)[:, 1]
        assert copy(model).probability(new) == pytest.approx(expected, abs=1e-6)


def test_a_forest_agrees_with_scikit_learns():
    (x, label), (new, _) = signal(400, 0), signal(300, 1)
    ours = grow_forest(sample_of(x, label), 150, 5, seed=0)
    theirs = RandomForestClassifier(150, min_samples_leaf=5, oob_score=True, random_state=0).fit(x, label)
    assert np.abs(ours.trees.probability(new) - theirs.predict_proba(new)[:, 1]).mean() < 0.03
    assert np.abs(ours.out_of_bag - theirs.oob_decision_function_[:, 1]).mean() < 0.04
    assert ours.gini == pytest.approx(theirs.feature_importances_, abs=0.04)


def test_repeats_and_oversampling_do_not_flatter_the_out_of_bag_score():
    draw, patient = np.random.default_rng(0), np.arange(900) % 300
    x, label = draw.normal(size=(300, 5))[patient], (draw.random(300) < 0.2)[patient]
    balanced = sample_of(x, label, patient).oversampled(0)
    assert balanced.prevalence == 0.5
    assert roc_auc_score(label, grow_forest(balanced, 40, 1, 0).out_of_bag) < 0.6
    assert roc_auc_score(label, grow_forest(sample_of(x, label), 40, 1, 0).out_of_bag) > 0.95


def test_the_corrected_ranking_puts_a_real_flag_above_continuous_noise():
    draw = np.random.default_rng(0)
    flag = draw.random(600) < 0.3
    inputs = pl.DataFrame(draw.normal(size=(600, 8))).with_columns(flag=flag.astype(float))
    preparation = Preparation.fit(inputs, inputs.columns, np.arange(600))
    sample = sample_of(preparation.matrix(inputs), draw.random(600) < 0.2 + 0.25 * flag)
    plain, corrected = (
        list(
            select_features(
                sample,
                preparation,
                SelectionSettings(forests=5, counting_trees=20, every_count_to=1, leaf=1, corrected=one),
                0,
            ).gini
        )
        for one in (False, True)
    )
    assert (plain[-1], corrected[0]) == ("flag", "flag")


def test_a_cascade_deepens_only_where_that_helps():
    draw = np.random.default_rng(0)
    x = draw.integers(4, size=(1200, 1))
    cascade = grow_cascade(sample_of(x, draw.random(1200) < 0.05 + 0.1 * x[:, 0]), 40, 3, 5, seed=0)
    assert np.all(np.diff(cascade.probability(np.arange(4.0)[:, None])) > 0)
    x = draw.normal(size=(1200, 8))
    label = x[:, 0] * x[:, 1] > 0
    deep, shallow = (grow_cascade(sample_of(x[:600], label[:600]), 24, 3, most, seed=0) for most in (3, 1))
    errors = [np.mean((one.probability(x[600:]) - label[600:]) ** 2) for one in (deep, shallow)]
    assert len(deep.layers) > 1 and errors[0] < 0.8 * errors[1]


def test_imputation_is_as_close_to_the_truth_as_scikit_learns():
    draw = np.random.default_rng(0)
    truth = 50 + 10 * (draw.normal(size=(900, 1)) + 0.5 * draw.normal(size=(900, 6)))
    hidden = draw.random(truth.shape) < 0.2
    hidden[:600, 0] = False
    x = np.where(hidden, np.nan, truth)
    ours, theirs = Imputer.fit(x[:600]).complete(x[600:]), IterativeImputer(max_iter=30).fit(x[:600]).transform(x[600:])
    errors = [np.sqrt(np.mean((filled - truth[600:])[hidden[600:]] ** 2)) for filled in (ours, theirs)]
    assert errors[0] < 1.03 * errors[1] < 0.6 * truth.std()
    assert np.array_equal(ours[~hidden[600:]], truth[600:][~hidden[600:]])
    assert Imputer.fit(x[:600]).complete(x[600:601]) == pytest.approx(ours[:1])


def test_a_column_that_is_mostly_empty_does_not_become_a_copy_of_the_others():
    x = np.random.default_rng(0).normal(size=(200, 1)).repeat(3, axis=1)
    x[120:, 1] = x[80:, 2] = np.nan
    filled = Imputer.fit(x).complete(x)[120:]
    assert np.corrcoef(filled[:, 0], filled[:, 1])[0, 1] > 0.95
    assert filled[:, 2] == pytest.approx(x[:80, 2].mean(), abs=0.01)


def test_a_level_that_few_patients_have_is_not_stored():
    inputs = pl.DataFrame({"ward": ["a"] * 20 + ["b"] * 20 + ["Mr Smith's room"] * 10})
    assert Preparation.fit(inputs, ["ward"], np.minimum(np.arange(50), 40)).levels == {"ward": ["b", "a"]}


NORMAL = stats.norm.ppf(np.linspace(0.02, 0.98, 30))


@pytest.mark.parametrize(
    ("cases", "others", "test", "p"),
    [
        (NORMAL + 0.5, NORMAL, "t", 2 * stats.t.sf(0.5 / np.sqrt(2 * NORMAL.var(ddof=1) / 30), 58)),
        (np.exp(2 * NORMAL + 1), np.exp(2 * NORMAL), "mann_whitney", stats.mannwhitneyu(NORMAL + 0.5, NORMAL).pvalue),
        (["a"] * 20 + ["b"] * 10, ["a"] * 10 + ["b"] * 20, "chi_square", stats.chi2.sf(4 * 25 / 15, 1)),
        ([1.0, 1, 1, 0], [1.0, 0, 0, 0], "fisher", 34 / 70),  # Fisher's own cups of tea.
        (["a", "a", "a"], ["b", "b", "c"], "fisher", pytest.approx(2 / 20, abs=0.01)),
        ([1.0, 2], [3.0, 4, 5], None, None),
    ],
)
def test_each_variable_gets_the_test_that_suits_it(cases, others, test, p):
    found = difference(pl.Series([*cases, *others, None]), pl.Series([1] * len(cases) + [0] * len(others) + [1]))
    assert (found["test"], found["p"]) == (test, pytest.approx(p) if isinstance(p, float) else p)
