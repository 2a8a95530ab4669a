import os
from pathlib import Path

import pytest
from driver import guard
from hypothesis import HealthCheck, Phase, settings

from benchmarks.delta_spark import delta_properties
from lungcast.jobs.lake.store import Lake
from lungcast.jobs.spark import _properties, session
from lungcast.schemas.settings import SparkSettings

# Shrinking a failure would take many minutes.
settings.register_profile(
    "seeded",
    phases=[Phase.explicit, Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _shared_spark():
    with pytest.MonkeyPatch.context() as patch:
        guard(patch)
        # Tests read the lake with delta-spark too, which must be there from the session's start.
        patch.setattr("lungcast.jobs.spark._properties", lambda given: delta_properties() | _properties(given))
        yield


@pytest.fixture(scope="session")
def spark():
    return session(SparkSettings())


@pytest.fixture
def lake(tmp_path):
    return Lake.at(tmp_path / "lake")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "site"


@pytest.fixture(scope="session")
def open_data():
    folder = os.environ.get("LUNGCAST_TEST_DATA")
    if not folder:
        pytest.skip("LUNGCAST_TEST_DATA does not name a folder of open data sets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cases():
    """Invented inputs, each of a kind that is easy to get wrong without a word."""
    return Path(__file__).parent / "cases"
