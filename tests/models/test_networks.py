from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss, roc_auc_score
from torch.nn.utils.rnn import pack_sequence
from toy import TARGETS, labelled, network

from lungcast.pipelines.ards.models import build_network, raw_scores
from lungcast.pipelines.training.gru import run_gru
from lungcast.pipelines.training.merit import aurocs, losses, merit
from lungcast.pipelines.training.model import Trial
from lungcast.pipelines.training.networks import Fit, Team

DATA = labelled(400)
torch.set_num_threads(1)


def start(validation=DATA.rows[300:], **settings):
    return Fit(build_network, Trial(network(**settings), DATA.rows[:300], validation), DATA, Team())


def finish(fit):
    list(fit.epochs())
    return replace(fit.trial.model, weights=fit.weights())


@pytest.fixture(scope="module")
def fitted():
    fit = start(epochs=30, patience=2)
    return fit, finish(fit)


def test_the_fast_gru_has_the_states_and_gradients_of_torchs():
    torch.manual_seed(0)
    gru = torch.nn.GRU(5, 7, 3).double()
    packed = pack_sequence([torch.randn(length, 5, dtype=torch.float64) for length in (9, 9, 4, 2, 1)])
    steps, weights = packed.data.requires_grad_(), torch.randn(25, 7)
    ours, theirs = run_gru(gru, steps, packed.batch_sizes.tolist()), gru(packed)[0].data
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad((states * weights).sum(), [steps, *gru.parameters()]) for states in (ours, theirs))
    torch.testing.assert_close(*gradients)


def test_the_network_follows_the_papers_equations():
    torch.manual_seed(0)
    net = build_network(network()).eval()
    for parameter in net.normalise.parameters():
        torch.nn.init.normal_(parameter, 0.5, 0.3)
    examples = DATA.examples.take(np.arange(6))
    reading = net.read(examples)
    for index, steps in enumerate(examples):
        n = net.normalise
        states = net.gru(n.scale * (torch.tensor(steps) - n.mean) / n.log_spread.exp() + n.shift)[0]
        weights = torch.cat([net.attend(torch.cat([states[-1], state])) for state in states]).softmax(0)
        logits = net.output(net.embed(torch.cat([weights @ states, states[-1]])))
        torch.testing.assert_close(reading.logits[index], logits)
        torch.testing.assert_close(reading.attention[index, : len(steps)], weights)


def test_it_learns_stops_early_and_keeps_its_best_epoch(fitted):
    fit, model = fitted
    curve = [row for row in fit.curve() if row["target"] == TARGETS[0]]
    best = max(curve, key=lambda row: row["value"])
    assert best["kept"]
    assert len(curve) == best["epoch"] + 2 < 30
    scores = raw_scores(model, DATA.examples.take(DATA.rows[300:]))
    assert roc_auc_score(DATA.targets[300:, 0], scores[:, 0]) == pytest.approx(best["value"], abs=1e-3)
    assert best["value"] > 0.9


def test_a_score_does_not_depend_on_its_batch(fitted):
    alone = [raw_scores(fitted[1], DATA.examples.take(np.array([row]))) for row in range(20)]
    np.testing.assert_array_equal(np.vstack(alone), raw_scores(fitted[1], DATA.examples)[:20])


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_resumed_fit_equals_an_unbroken_one(bfloat16):
    broken, resumed, unbroken = (start(epochs=3, bfloat16=bfloat16, dropout=0.2) for _ in range(3))
    next(broken.epochs())
    resumed.resume(broken.checkpoint())
    assert finish(resumed) == finish(unbroken)
    assert resumed.curve() == unbroken.curve()
    assert finish(start(epochs=3, bfloat16=bfloat16, dropout=0.2, seed=1)).weights != unbroken.weights()


def test_without_validation_data_the_last_epoch_is_kept():
    fit = start(DATA.rows[:0], epochs=3, patience=1)
    finish(fit)
    assert {row["epoch"] for row in fit.curve() if row["kept"]} == {3}


def test_merit_is_the_first_auroc_or_with_few_cases_the_loss():
    scores = np.random.default_rng(0).integers(1, 10, DATA.targets.shape) / 10
    known = [~np.isnan(column) for column in DATA.targets.T]
    pairs = [(label[rows], score[rows]) for label, score, rows in zip(DATA.targets.T, scores.T, known, strict=True)]
    np.testing.assert_allclose(aurocs(scores, DATA.targets, 10), [roc_auc_score(*pair) for pair in pairs])
    np.testing.assert_allclose(losses(scores, DATA.targets), [log_loss(*pair) for pair in pairs])
    assert merit(scores, DATA.targets, 10) == pytest.approx(roc_auc_score(*pairs[0]))
    assert merit(scores, DATA.targets, 300) == pytest.approx(-np.mean([log_loss(*pair) for pair in pairs]))
