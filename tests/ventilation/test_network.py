import numpy as np
import pytest
import torch
from hourly import chart, note, task
from scipy.special import expit

from lungcast.pipelines.tasks.models import fit_member, member, member_odds, untrained, with_members
from lungcast.pipelines.tasks.teaching import CENSORED, EVENT, GOES_ON, SEQUEL, SURVIVES, lessons
from lungcast.pipelines.training.examples import Examples, Labelled
from lungcast.pipelines.training.model import Trial
from lungcast.pipelines.ventilation.conformal import distances, indeterminate, trust_set
from lungcast.pipelines.ventilation.differences import lambda_returns
from lungcast.pipelines.ventilation.explaining import relevance
from lungcast.pipelines.ventilation.network import Network


def small(**network):
    own = {"kind": "network", "inputs": ["lactate"], "layers": [32], "dropout": 0, "l1": 0, "weight_decay": 0}
    return untrained(task(models={"small": own | network}), "small")


def test_targets_by_hand():
    def returns(reward, last, value=0.0, trace=1.0):
        sequel = np.array([GOES_ON] * (len(reward) - 1) + [last])
        return lambda_returns(np.array(reward), sequel, np.full(len(reward), value), 0.9, trace).tolist()

    assert returns([0, 0, 0, 1.0], EVENT) == pytest.approx([0.9**3, 0.9**2, 0.9, 1])
    assert returns([0.4] * 300, SURVIVES)[0] == pytest.approx(0.4)
    assert returns([0.2, 0, 0.6], EVENT, value=0.5, trace=0) == pytest.approx([0.02 + 0.45, 0.45, 0.6])
    assert returns([0.0, 0], CENSORED, value=0.5) == pytest.approx([0.45, np.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("notes", "stay", "last"),
    [([], {}, SURVIVES), ([], {"died": True}, CENSORED), ([note(6.5, "oxygen_device", "IMV")], {}, EVENT)],
)
def test_how_a_stay_ends(notes, stay, last):
    rows = chart(*notes, leaves=6.9, **stay).moments(task()).with_columns(site=0)
    assert lessons(rows, task())[:, SEQUEL].tolist() == [GOES_ON, GOES_ON, last]
    assert lessons(rows[[0, 2]], task())[0, SEQUEL] == CENSORED


@pytest.fixture(scope="module")
def countdown():
    """Lactate tells the hours to an event. With a trace of 0, only the network's own values carry that back."""
    ahead = np.tile(np.arange(5, -1, -1), 40)
    matrix = np.column_stack([ahead, np.zeros((len(ahead), 3))]).astype(np.float32)
    taught = np.column_stack([ahead < 3, ahead == 0, np.where(ahead == 0, EVENT, GOES_ON), 0 * ahead])
    rows = np.arange(len(ahead))
    model = small(discount=0.8, trace=0, epochs=40, batch=24, learning_rate=0.01)
    data = Labelled(rows, Examples(matrix, np.ones_like(rows)), taught.astype(np.float32))
    return model, fit_member(Trial(member(model, 0), rows, rows[:0]), data), matrix[:6]


def test_the_learnt_value_is_the_discounted_event(countdown):
    _, fitted, matrix = countdown
    assert expit(member_odds(fitted, matrix)) == pytest.approx(0.8 ** matrix[:, 0], abs=0.05)


def test_an_input_that_never_varied_in_training_has_no_effect(countdown):
    _, fitted, matrix = countdown
    np.testing.assert_array_equal(member_odds(fitted, matrix + np.array([0, 0, 50, -9])), member_odds(fitted, matrix))


def test_relevance_is_the_slope_times_the_distance_from_the_mean(countdown):
    model, fitted, matrix = countdown
    step = np.array([1e-6, 0, 0, 0])
    slope = (member_odds(fitted, matrix + step) - member_odds(fitted, matrix - step)) / 2e-6
    values, gradient = relevance(with_members(model, [fitted]), matrix)
    assert values[:, 0] == pytest.approx(slope * (matrix[:, 0] - 2.5), rel=1e-3)
    assert (gradient[:, 0] < 0).all()


def test_a_measurement_fades_to_the_mean_as_it_ages():
    network = Network.of(small())
    network.scale.fill_(1)

    def state(value, age):
        return torch.tensor(network.read(np.array([[value, age, 0, 0]], np.float32))[0])

    assert torch.allclose(state(3, 10), state(3 * 2 / (1 + np.exp(0.2**2 * 10)), 0), atol=1e-6)
    assert torch.equal(state(np.nan, np.nan), state(0, 0))


def test_conformal_answers_follow_the_p_values_and_keep_their_level():
    rng = np.random.default_rng(0)
    centres = np.eye(8)[:2] * 4

    def draw(label, count):
        return centres[label] + rng.normal(size=(count, 8))

    held_out = [draw(label, 399) for label in (0, 1)]
    sets = [trust_set(draw(label, 500), rng.random(500), held_out[label], 0.05) for label in (0, 1)]
    fresh = draw(0, 4000)

    def p_values(label):
        theirs, ours = (distances(states, sets[label]) for states in (held_out[label], fresh))
        return (1 + (theirs >= ours[:, None]).sum(1)) / 400

    np.testing.assert_array_equal(indeterminate(fresh, sets), np.maximum(p_values(0), p_values(1)) <= 0.05)
    assert indeterminate(fresh, sets).mean() == pytest.approx(0.05, abs=3 * np.sqrt(0.05 * 0.95 / 399))
    assert distances(fresh, sets[0]) == pytest.approx(np.linalg.norm(fresh - centres[0], axis=1), rel=0.2)
    assert trust_set(fresh, np.zeros(4000), held_out[0][:18], 0.05) is None
