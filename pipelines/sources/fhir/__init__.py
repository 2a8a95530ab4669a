"""The decoder of the `fhir` format: it flattens R4 resources into tables, which schemas/layouts/fhir.toml maps."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from ....schemas.errors import UnreadableFileError
from . import events, stays
from .files import resources_by_type

_TABLES: dict[str, dict[str, Callable[[pl.Series], pl.DataFrame]]] = {
    "Patient": {"patients": stays.patients, "replacements": stays.replacements},
    "Encounter": {"encounters": stays.encounters, "transfers": stays.transfers},
    "Location": {"locations": stays.locations},
    "Organization": {"organizations": stays.organizations},
    "Observation": {"observations": events.observations},
    "Condition": {"conditions": events.conditions},
    "Procedure": {"procedures": events.procedures},
    "MedicationAdministration": {"administrations": events.administrations},
    "Medication": {"medications": events.medications},
    "ServiceRequest": {"orders": events.orders},
    "Flag": {"orders": events.orders},
    "Consent": {"orders": events.consents},
    "Deletion": {"deletions": events.deletions},
}
# Resources are some ten times the size of their rows, so several blocks of them make one of rows.
_BLOCK_ROWS = 250_000


def tables(path: Path) -> Iterator[tuple[str, pl.DataFrame]]:
    """Blocks of rows, each with its table's name. Resources of other types give none."""
    pending: dict[str, pl.DataFrame] = {}
    for kind, lines in resources_by_type(path):
        for table, flatten in _TABLES.get(kind, {}).items():
            try:
                rows = flatten(lines)
            except pl.exceptions.PolarsError:
                raise UnreadableFileError(
                    f"One of its {kind} resources is not sound JSON in the shape of FHIR R4. Check the file with a "
                    "FHIR validator, and send it again."
                ) from None
            pending[table] = pl.concat([pending[table], rows]) if table in pending else rows
            if pending[table].height >= _BLOCK_ROWS:
                yield table, pending.pop(table)
    yield from pending.items()
