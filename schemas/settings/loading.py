"""Settings for loading sites."""

import zoneinfo
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PositiveInt

from .section import Section

# As long as Delta keeps its log.
MOST_KEPT_DAYS = 30

Format = Literal["log", "eicu", "mimic4", "physionet2012", "physionet2019", "fhir", "omop", "meds", "clif"]


def _known_zone(zone: str) -> str:
    try:
        zoneinfo.ZoneInfo(zone)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{zone!r} is not a time zone; use a name such as America/New_York") from None
    return zone


Zone = Annotated[str, AfterValidator(_known_zone)]


class SiteSettings(Section):
    path: str
    """The folder that the site's files arrive in."""
    format: Format = "log"
    """The layout of those files."""
    timezone: Zone | None = None
    """The zone of times that carry no offset. It overrides the mapping's; without either, they are UTC."""
    mapping: str | None = None
    """The site's mapping file."""
    pseudonyms: bool = False
    """Replace ids by keyed hashes as files are read. The key is $LUNGCAST_PSEUDONYM_KEY."""


class LoadSettings(Section):
    shard_events: PositiveInt = 125_000
    """A shard takes new encounters until it holds this many rows."""
    batch_megabytes: PositiveInt = 1024
    """A load commits, and can resume, after this much of source files."""
    max_file_gigabytes: float = Field(default=200, gt=0)
    """Larger files are refused."""
    max_stay_days: PositiveInt = 1100
    """Longer stays, and measurements further than this from admission, are rejected."""
    max_rejected_share: float = Field(default=0.5, ge=0, le=1)
    """A file with a larger share of rejected rows is held."""
    keep_versions_days: int = Field(default=7, ge=0, le=MOST_KEPT_DAYS)
    """How long `maintain` keeps earlier versions of the tables."""
    webhook: str | None = Field(default=None, pattern="^https?://")
    """A URL that is sent the problems of a run, as JSON. $LUNGCAST_WEBHOOK keeps a secret one out of this file."""
