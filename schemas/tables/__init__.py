"""Every table of a lake, by name."""

from . import alerts, clinical, evaluation, models, monitoring, provenance, study

_GROUPS = (clinical, models, alerts, evaluation, monitoring, study, provenance)
TABLES = {table.name: table for group in _GROUPS for table in group.TABLES}
