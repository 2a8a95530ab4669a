"""The whole study, without Spark or a lake."""

import json

import numpy as np
import polars as pl
import pytest
import shap
from scipy.special import logit
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from lungcast.pipelines.study.explanations import explain, member_shares, tree_shap
from lungcast.pipelines.study.forests import Sample, grow_cascade
from lungcast.pipelines.study.giveaways import screen
from lungcast.pipelines.study.predictors import Member
from lungcast.pipelines.study.storage import score_rows
from lungcast.pipelines.study.study import run_study
from lungcast.pipelines.study.trees import from_gbdt

PLANTED = {"albumin", "copd", "operation"}
LINEAR = {"algorithms": ["logistic"], "oversampling": False, "unselected": [], "explained": 0}


@pytest.fixture(scope="module")
def cohort(patients, cohort_of):
    return cohort_of(
        patients(700).with_columns(reserve=pl.col("albumin").fill_null(38) + 9 * pl.col("noise_0")),
        compare=["reserve", "slip"],
    )


@pytest.fixture(scope="module")
def study(cohort, small):
    return run_study(cohort, small())


def found(study, table):
    return pl.concat([rows for contract, rows in study.findings if contract.name == table], how="diagonal")


def on_test(model, cohort):
    test = cohort.where(pl.col("split") == "test")
    return score_rows(model, test.cases, test.inputs)


def test_planted_features_are_found(study):
    features = found(study, "study_features")
    assert set(features.filter(pl.col("rank") <= 3)["feature"]) == PLANTED
    planted, noise = (
        features.filter(pl.col("feature").str.starts_with("noise") == side, "candidate") for side in (False, True)
    )
    assert planted["selected"].all() and planted["selected_share"].mean() > 0.8 > 0.5 > noise["selected_share"].mean()
    curve = found(study, "study_selection")
    assert (
        curve.filter("chosen")["features"].item()
        == curve.sort("oob_brier")["features"][0]
        == features["selected"].sum()
    )


def test_every_model_learns_and_gives_probabilities_despite_oversampling(study, cohort):
    models = [model for model in study.models if model.kind != "score"]
    assert len(models) == 8 * 2 + 3 + 1
    for model in models:
        scored = on_test(model, cohort)
        assert roc_auc_score(scored["label"], scored["score"]) > 0.7, model.name
        assert scored["score"].mean() == pytest.approx(scored["label"].mean(), abs=0.07), model.name


def test_the_winner_is_the_best_in_cross_validation(study):
    assert study.winner == found(study, "study_tuning").sort("auroc")["model"][-1]


def test_tuning_keeps_the_best_parameters(cohort, small):
    tuned = run_study(cohort, small(**LINEAR, tuning=True))
    tried = found(tuned, "study_tuning").filter(model="logistic")
    assert tried["auroc"].n_unique() > 2
    assert tuned.models[0].settings["parameters"] == json.loads(tried["parameters"][tried["auroc"].arg_max()])


def test_a_score_keeps_its_own_ranking(study, cohort):
    models, test = {model.name: model for model in study.models}, cohort.where(pl.col("split") == "test")
    for name, direction in (("slip", 1), ("reserve", -1)):
        expected = roc_auc_score(test.label, direction * test.inputs[name])
        assert roc_auc_score(test.label, on_test(models[name], cohort)["score"]) == pytest.approx(expected)
    assert "reserve" not in models["logistic_all"].settings["inputs"]


def test_held_out_rows_shape_no_model(cohort, small):
    settings, tested = small(**LINEAR | {"algorithms": ["logistic", "random_forest"]}), cohort.cases["split"] == "test"
    changed = type(cohort)(
        **vars(cohort)
        | {
            "cases": cohort.cases.with_columns(label=pl.when(tested).then(1 - pl.col("label")).otherwise("label")),
            "inputs": cohort.inputs.with_columns(albumin=pl.when(tested).then(1e3).otherwise("albumin")),
        }
    )
    assert run_study(changed, settings).models == run_study(cohort, settings).models


def test_selection_among_much_noise_does_not_flatter_cross_validation(cohort_of, small):
    aurocs = []
    for seed in range(3):
        draw = np.random.default_rng(seed)
        table = pl.DataFrame(draw.normal(size=(150, 60))).with_columns(ards=pl.Series(draw.random(150) < 0.5))
        aurocs.append(found(run_study(cohort_of(table), small(**LINEAR)), "study_tuning")["auroc"].item())
    assert np.mean(aurocs) == pytest.approx(0.5, abs=0.08)


def test_shap_values_add_up_to_each_score(study, cohort):
    training, few = (cohort.where(pl.col("split") == "train"), cohort.where(pl.int_range(pl.len()) < 12))
    models = [model for model in study.models if model.kind != "score"]
    for model in models:
        rows = explain(model, training, few, seed=0)
        totals = rows.group_by("encounter_id", maintain_order=True).agg(pl.col("value").sum())["value"]
        assert totals.to_numpy() == pytest.approx(logit(score_rows(model, few.cases, few.inputs)["score"]), abs=1e-4)
        albumin = rows.filter(feature="albumin").with_columns(few.inputs["albumin"]).drop_nulls("albumin")
        assert albumin.select(pl.corr("value", "albumin")).item() < -0.5, model.name


def test_a_deep_cascade_credits_the_columns_that_it_uses():
    x = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
    sample = Sample(x, (x[:, 0] * x[:, 1] > 0).astype(float), np.arange(400), np.ones(400))
    member = Member(np.arange(4), grow_cascade(sample, 16, 3, 2, seed=0))
    base, shares = member_shares(member, x[:20], x, seed=0)
    assert len(member.predictor.layers) == 2
    assert base + shares.sum(axis=1) == pytest.approx(member.odds(x[:20]), abs=1e-5)
    assert np.abs(shares[:, :2]).mean() > 3 * np.abs(shares[:, 2:]).mean()


def test_copied_trees_have_the_shap_values_of_the_original():
    x = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    model = GradientBoostingClassifier(n_estimators=8).fit(x, x[:, 0] * x[:, 1] > 0.2)
    assert tree_shap(from_gbdt(model), x)[1] == pytest.approx(shap.TreeExplainer(model).shap_values(x), abs=1e-6)


def test_the_tree_can_be_followed_by_hand(study, cohort):
    tree, training = found(study, "study_tree"), cohort.where(pl.col("split") == "train")
    assert tree.filter("leaf").select("n", "positives").sum().row(0) == (training.cases.height, training.label.sum())
    split = tree.filter(parent=0)
    assert split["rule"][0].split()[0] in PLANTED and split["n"].sum() == tree["n"][0]


def test_the_cohort_table_describes_each_side(study, cohort):
    cases = cohort.where((pl.col("split") == "test") & (pl.col("label") == 1)).inputs
    rows = (
        found(study, "cohort_statistics").filter(split="test", label=1).rows_by_key("variable", named=True, unique=True)
    )
    assert rows["albumin"]["mean"] == pytest.approx(cases["albumin"].mean())
    assert (rows["copd"]["count"], rows["operation=both"]["count"]) == (
        cases["copd"].sum(),
        (cases["operation"] == "both").sum(),
    )


def test_columns_that_give_the_outcome_away_are_pointed_out(patients, cohort_of, small):
    case, row = pl.col("ards") == 1, pl.int_range(pl.len())
    table = patients().with_columns(
        discharge=pl.when(case).then(pl.lit("ICU")).otherwise(pl.format("ward {}", row % 3)),
        onset_hour=pl.when(case).then(row % 48),
        vent_days=pl.col("noise_0") + 2.5 * case,
        proned=case & (row % 2 == 0),
    )
    cohort, _ = screen(cohort_of(table), small().study)
    pointed_out = {name for name, note in cohort.notes.items() if "the outcome away" in note}
    assert pointed_out == {"discharge", "onset_hour", "vent_days", "proned"}
    assert pointed_out - set(cohort.candidates) == {"discharge", "onset_hour"}
    assert "discharge" in screen(cohort_of(table, keep=["discharge"]), small().study)[0].candidates


def test_a_table_with_one_rare_flag_still_gives_every_model(cohort_of, small):
    table = pl.DataFrame({"flag": np.arange(80) == 5, "ards": np.arange(80) % 3 == 0})
    assert len(run_study(cohort_of(table), small()).models) == 20
