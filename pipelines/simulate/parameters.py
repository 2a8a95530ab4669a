"""The simulator's tables of parameters, and the one formula that they are written in."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

Columns = dict[str, np.ndarray]


def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


HOSPITALS, ILLNESS, VALUES, ORDERS = map(_table, ["hospitals", "illness", "values", "orders"])


class Variables(Protocol):
    def __getitem__(self, name: str, /) -> np.ndarray: ...


def weighted(weights: Mapping[str, float], variables: Variables) -> np.ndarray:
    """`base` plus each named variable times its weight."""
    terms = (weight * variables[name] for name, weight in weights.items() if name != "base")
    return np.asarray(sum(terms, weights.get("base", 0.0)))
