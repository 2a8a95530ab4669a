"""Small made-up examples and models for the tests of training."""

import numpy as np

from lungcast.pipelines.ards.models import untrained
from lungcast.pipelines.training.examples import Examples, Labelled
from lungcast.schemas.settings.ards import ArdsSettings

TARGETS = ["mean", "last", "noise"]
INPUTS = {"measurements": ["spo2"], "steps": 8}
WIDTH = 10


def labelled(count, seed=0):
    """The targets follow an example's mean, its last step, and nothing. A fifth of the second are undecided."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, 9, count)
    values = random.normal(size=(lengths.sum(), WIDTH // 2))
    examples = Examples(np.hstack([values, np.ones_like(values)]).astype(np.float32), lengths)
    signal = np.array([(steps[:, 3].mean() * 3, steps[-1, 4], 0) for steps in examples])
    targets = (signal + random.normal(0, 0.5, signal.shape) > 0.4).astype(np.float32)
    targets[random.random(count) < 0.2, 1] = np.nan
    return Labelled(np.arange(count), examples, targets)


def network(seed=0, dropout=0.0, **training):
    shape = {"layers": 2, "units": 8, "embedding": 6, "dropout": dropout}
    training = {"learning_rate": 0.02, "bfloat16": False, "stopping_cases": 10} | training
    return untrained("gru", TARGETS, ArdsSettings(seed=seed, inputs=INPUTS, network=shape, training=training))


def trees(**settings):
    return untrained("xgboost_summary", TARGETS, ArdsSettings(inputs=INPUTS, trees=settings))
