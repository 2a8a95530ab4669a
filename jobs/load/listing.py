"""A site's folder as the last load found it. So no archive is opened twice, and `status` can say what is not read.

The listing is only a note beside the stored parts. If it is lost, the next load makes it again.
"""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ..lake.places import replace_file
from ..lake.store import Lake
from .discovery import Listing
from .site import Store

_AS_JSON = TypeAdapter(Listing)


def last_listing(lake: Lake, site: str) -> Listing:
    try:
        return _AS_JSON.validate_json(_path(lake, site).read_bytes())
    except (FileNotFoundError, ValidationError):
        return Listing()


def keep_listing(lake: Lake, site: str, listing: Listing) -> None:
    replace_file(_path(lake, site), _AS_JSON.dump_json(listing, exclude={"sightings"}))


def _path(lake: Lake, site: str) -> Path:
    parts = Store.of(lake, site).folder
    return parts.parent / "listings" / f"{parts.name}.json"
