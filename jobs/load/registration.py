"""Entering a site in the lake's settings."""

from pathlib import Path
from typing import Any

import tomlkit

from ...schemas.errors import LungcastError
from ...schemas.locations import place
from ...schemas.mapping import read_mapping
from ...schemas.settings.loading import SiteSettings
from ..lake import journal
from ..lake.store import Lake
from .discovery import discover


def describe_site(lake: Lake, name: str, path: str | Path, **options: Any) -> SiteSettings:
    """The site's settings with these options. Options that are None stay as they were."""
    if not name.strip() or not name.isprintable() or len(name.encode()) > 64:
        raise LungcastError("A site's name must be 1 to 64 printable characters.")
    known, folder = lake.settings().sites.get(name), place(path)
    content = (known.model_dump() if known else {}) | {key: value for key, value in options.items() if value}
    if mapping := content.get("mapping") or next(folder.glob("mapping.toml"), None):
        content["mapping"] = str(place(mapping))
    return SiteSettings.parse(content | {"path": str(folder)}, "the options")


def register(lake: Lake, name: str, site: SiteSettings) -> None:
    """Enter the site, unless its mapping is faulty or finds nothing in a folder that is new to the lake."""
    refuse_mixing(lake, simulated=_is_simulated(lake, site))
    mapping, known = read_mapping(site), lake.settings().sites.get(name)
    if not discover(place(site.path), mapping) and not (known and known.path == site.path):
        patterns = dict.fromkeys(pattern for source in mapping.sources for pattern in source.files)
        raise LungcastError(
            f"{site.path} has no files named {', '.join(patterns)}. Check the folder, --format and --mapping."
        )
    journal.prepare(lake)
    with lake.editing_settings() as document:
        document.setdefault("sites", tomlkit.table(is_super_table=True))[name] = site.model_dump(exclude_defaults=True)


def refuse_mixing(lake: Lake, *, simulated: bool) -> None:
    """The demo's patients must not train a model with real ones, nor the demo's models score them."""
    if any(_is_simulated(lake, site) != simulated for site in lake.settings().sites.values()):
        holds = "already has sites of its own. Give the demo" if simulated else "is the demo's. Give other data"
        raise LungcastError(f"The lake at {lake.root} {holds} another --lake.")


def _is_simulated(lake: Lake, site: SiteSettings) -> bool:
    return site.path.startswith(f"{lake.demo_folder}/")
