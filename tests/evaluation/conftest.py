import numpy as np
import polars as pl
import pytest
from scipy.special import expit


@pytest.fixture
def make_scored():
    """Builds the scored rows of one target and split. Keyword arguments replace or add columns."""

    def make(n=600, seed=0, **columns):
        random = np.random.default_rng(seed)
        odds = random.normal(-1.5, 1.3, n)
        ids = [f"{i:05}" for i in range(n)]
        rows = {"site": "s", "patient_id": ids, "encounter_id": ids, "time": 0, "target": "t", "split": "test"}
        rows |= {"label": random.random(n) < expit(odds), "score": expit(0.7 * odds + 0.4)}
        return pl.DataFrame(rows | columns)

    return make
