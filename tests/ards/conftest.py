import shutil

import pytest
from lakes import backfill

from lungcast.jobs.lake.store import Lake
from lungcast.jobs.load.rebuild import refresh
from lungcast.jobs.models.tasks import Request, train_task
from lungcast.jobs.running import running
from lungcast.jobs.simulate import simulate

SMALL = """
[evaluation]
resamples = 100
min_events = 3
[ards]
network = { layers = 1, units = 8, embedding = 4 }
training = { epochs = 3, learning_rate = 0.02, batch = 32, stopping_cases = 100 }
trees = { rounds = 8 }
explanations = { attention_stays = 4, shap_stays = 1, shap_orders = 1, cluster_resamples = 3 }
[ards.study]
layers = [1]
units = [8]
learning_rates = [1e-6, 0.02]
tree_depths = [3]
tree_learning_rates = [0.1]
single_targets = ["death_12"]
convergence_targets = ["ards_2"]
seeds = 2
target_counts = [11, 5]
"""


@pytest.fixture(scope="session")
def train():
    """Train as the flow does, with small models unless the lake already has settings for them."""

    def train(lake, more="", **request):
        settings = lake.settings_path.read_text()
        lake.settings_path.write_text(settings + ("" if "[ards]" in settings else SMALL) + more)
        with running(lake, "train ards") as run:
            refresh(run)
            train_task(run, "ards", Request(**request))

    return train


@pytest.fixture(scope="session")
def studied(tmp_path_factory, train):
    """A lake of three simulated hospitals after `train ards --full`. Tests that change it take `copied`."""
    root = tmp_path_factory.mktemp("ards")
    lake = Lake.at(root / "lake")
    for site, folder in simulate(root / "sites", 1500, 3, 1).items():
        assert backfill(lake, site, folder) == []
    train(lake, full=True, validate=["birch"], test=["cedar"])
    return lake


@pytest.fixture
def copied(studied, lake):
    shutil.copytree(studied.root, lake.root)
    return lake
