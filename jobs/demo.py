"""Filling a lake with simulated hospitals."""

from pathlib import Path

from ..schemas.errors import LungcastError
from .lake.store import Lake
from .load.registration import describe_site, register
from .simulate import simulate

_HOSPITALS, _SEED = 7, 0


def check_demo_lake(lake: Lake) -> None:
    """Simulated patients must not mix with real ones, nor a model of them take a real one's place."""
    if any(not Path(site.path).is_relative_to(_folder(lake)) for site in lake.settings().sites.values()):
        raise LungcastError(f"{lake.root} already has sites of its own. Give the demo another --lake.")


def register_simulated_sites(lake: Lake, encounters: int) -> None:
    for name, folder in simulate(_folder(lake), encounters, _HOSPITALS, _SEED).items():
        register(lake, name, describe_site(lake, name, folder))


def _folder(lake: Lake) -> Path:
    return lake.root / "simulated"
