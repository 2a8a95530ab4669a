"""Contracts of the tables that hold models and what they say."""

from ..contract import Table

TABLES: list[Table] = []
