"""Contracts of the tables that judge models and estimate benefit."""

from ..contract import Table

TABLES: list[Table] = []
