"""Every table of a lake, by name."""

from . import clinical, evaluation, models, provenance, study

TABLES = {table.name: table for group in (clinical, models, evaluation, study, provenance) for table in group.TABLES}
