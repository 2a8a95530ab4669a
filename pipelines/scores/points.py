"""A score from a user's own points table."""

import operator
from collections.abc import Sequence

import polars as pl

from ...schemas.settings.study import PointsRule
from .score import Score, highest, number


def points_score(name: str, rules: Sequence[PointsRule]) -> Score:
    """The sum of the points of every rule that holds."""
    return Score(name, {str(line): highest((_holds(rule), rule.points)) for line, rule in enumerate(rules, start=1)})


def _holds(rule: PointsRule) -> pl.Expr:
    if rule.equals is not None:
        return pl.col(rule.column).cast(pl.String).str.to_lowercase() == rule.equals.lower()
    limits = {operator.gt: rule.above, operator.ge: rule.at_least, operator.lt: rule.below, operator.le: rule.at_most}
    return pl.all_horizontal(test(number(rule.column), limit) for test, limit in limits.items() if limit is not None)
