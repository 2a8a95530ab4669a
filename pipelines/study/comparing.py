"""The bedside scores that a study compares its models with."""

import re
from collections.abc import Sequence

import polars as pl

from ...schemas.errors import LungcastError
from ...schemas.settings.study import StudySettings
from ..scores.lung_injury import LIPS, SLIP
from ..scores.organs import LODS, MODS, SOFA
from ..scores.points import points_score

PUBLISHED = {score.name: score for score in (LODS, SOFA, MODS, LIPS, SLIP)}


def score_columns(items: pl.DataFrame, names: Sequence[str], settings: StudySettings) -> list[pl.Series]:
    """`<name>` and `<name>_missing` for each of these published scores and users' points tables."""
    known = PUBLISHED | {name: points_score(name, rules) for name, rules in settings.points.items()}
    columns = []
    for name in names:
        if name not in known:
            raise LungcastError(f"There is no column or score called {name}. The scores are {', '.join(known)}.")
        _check_points(name, items, settings)
        present = [items[item] for item in known[name].items if item in items]
        if not present or (name not in settings.points and any(item.dtype == pl.String for item in present)):
            raise LungcastError(f"{name} needs some of these columns, as numbers: {', '.join(known[name].items)}.")
        scored = known[name].apply(pl.DataFrame(present))
        columns += [scored[name].cast(pl.Float64), scored[f"{name}_missing"]]
    return columns


def _check_points(name: str, items: pl.DataFrame, settings: StudySettings) -> None:
    """A misspelt column would otherwise earn nothing for ever."""
    if name in settings.points and (name in items or not settings.points[name] or not re.fullmatch(r"\w+", name)):
        raise LungcastError(f"[study.points] {name} needs a rule, and a name of one word that no column has.")
    for rule in settings.points.get(name, ()):
        if rule.column not in items:
            raise LungcastError(
                f"[study.points] {name} reads {rule.column}, which is not an input. Check the spelling."
            )
        if (items[rule.column].dtype == pl.String) != (rule.equals is not None):
            raise LungcastError(
                f"[study.points] {name} misreads {rule.column}. Use `equals` for a category, and a limit for a number "
                "or a yes and no, as in `at_least = 1`."
            )
