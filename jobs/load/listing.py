"""A site's folder as the last load found it. So no archive is opened twice, and `status` can say what is not read.

The listing is only a note beside the stored parts. If it is lost, the next load makes it again.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError

from ..lake.places import replace_file
from ..lake.store import Lake


@dataclass(frozen=True)
class Sighting:
    """A file, sheet, archive or folder of records as it is now. The `stamp` changes whenever its content may have."""

    name: str
    size: int
    stamp: str


@dataclass
class Found:
    """What there is to read, and the names of the files that are not read."""

    sightings: list[Sighting] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)


@dataclass
class Listing(Found):
    """A site's folder. `opened` has what was found in each file that had to be opened, under a key to its state."""

    opened: dict[str, Found] = field(default_factory=dict)


_AS_JSON = TypeAdapter(Listing)


def last_listing(lake: Lake, site: str) -> Listing:
    try:
        return _AS_JSON.validate_json(_path(lake, site).read_bytes())
    except (FileNotFoundError, ValidationError):
        return Listing()


def keep_listing(lake: Lake, site: str, listing: Listing) -> None:
    replace_file(_path(lake, site), _AS_JSON.dump_json(listing, exclude={"sightings"}))


def in_short(names: Sequence[str], most: int = 12) -> str:
    """Names for a message. Those that differ only in their numbers are given as one."""
    groups = defaultdict(list)
    for name in sorted(names):
        groups[re.sub(r"[0-9a-f-]{8,}|\d+", "", name)].append(name)
    shown = list(groups.values())[:most]
    words = [first + (f" and {len(others):,} like it" if others else "") for first, *others in shown]
    rest = len(names) - sum(map(len, shown))
    text = ", ".join(words) + (f", and {rest:,} more" if rest else "")
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _path(lake: Lake, site: str) -> Path:
    return lake.root / "files" / "listings" / f"site={quote(site, safe='')}.json"
