"""Filling a lake with simulated hospitals, and with settings that train on them in a few minutes."""

import polars as pl
import tomlkit

from ..schemas.tables.alerts import ALERTS
from ..schemas.tables.clinical import ENCOUNTERS
from .lake.store import Lake
from .load.registration import describe_site, register
from .simulate import simulate

# Change control looks back a year at most, so a longer period would leave it fewer cases to judge by.
_HOSPITALS, _SEED, _DAYS = 7, 0, 365
# With the usual case mix, a few thousand encounters hold too few operations to test a model on.
_HEART_CENTRES = ("alder", "dogwood")

_ARDS = {
    "training": {"epochs": 6, "patience": 2},
    # The report draws only means of ten stays or more, so it needs more of them explained.
    "explanations": {"attention_stays": 200, "shap_stays": 5},
}
_STUDY = {
    "folds": 3,
    "trees": 45,
    "tuning": False,
    "oversampling": False,
    "selection": {"forests": 5, "counting_trees": 40, "every_count_to": 6},
}
_VENTILATION = {
    # A validation split would hold too few cases to set a threshold, so every training patient validates in turn.
    "training": {"folds": 2, "models": ["ventio", "lightgbm", "rox"]},
    "inputs": {"use": ["measurements", "demographics", "bedside"]},
    "models": {"ventio": {"epochs": 8, "ranks": 1}, "lightgbm": {"rounds": 150, "learning_rate": 0.06}},
}


def register_simulated_sites(lake: Lake, encounters: int) -> None:
    folders = simulate(lake.demo_folder, encounters, _HOSPITALS, _SEED, days=_DAYS, heart_centres=_HEART_CENTRES)
    for name, folder in folders.items():
        register(lake, name, describe_site(lake, name, folder))


def add_quick_settings(lake: Lake) -> None:
    """Only for what the user has no settings for."""
    with lake.editing_settings() as document:
        document.setdefault("ards", _ARDS)
        document.setdefault("study", _STUDY)
        if not (lake.root / "tasks" / "ventilation.toml").exists():
            document.setdefault("tasks", tomlkit.table(is_super_table=True)).setdefault("ventilation", _VENTILATION)


def stay_to_show(lake: Lake) -> tuple[str, ...]:
    """The site and id of the stay with the most alerts. Nothing if no load has succeeded."""
    stays = pl.concat(lake.snapshot().scan(table).select("site", "encounter_id") for table in (ENCOUNTERS, ALERTS))
    most = stays.group_by("site", "encounter_id").len().top_k(1, by=["len", "encounter_id"])
    return next(most.drop("len").collect().iter_rows(), ())
