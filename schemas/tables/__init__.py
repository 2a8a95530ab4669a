"""Every table of a lake, by name."""

from . import clinical, evaluation, models, provenance

TABLES = {table.name: table for group in (clinical, models, evaluation, provenance) for table in group.TABLES}
