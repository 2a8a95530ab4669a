"""The whole product, on a simulated hospital network."""

from ..jobs.demo import register_simulated_sites
from ..jobs.lake.store import Lake
from .engine import flow, task
from .loading import nightly
from .models import train


@flow
def demo(lake: str, encounters: int) -> list[str]:
    task(register_simulated_sites)(Lake.at(lake), encounters)
    return nightly(lake) + train(lake, "ards")
