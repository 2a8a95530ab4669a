"""Entering a site in the lake's settings."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from ...pipelines.sources.decode import opened
from ...schemas.errors import LungcastError, UnreadableFileError
from ...schemas.locations import place
from ...schemas.mapping import Mapping, read_mapping
from ...schemas.settings.loading import SiteSettings
from ..lake import journal
from ..lake.store import Lake
from .discovery import list_folder, sight
from .listing import Found, in_short
from .site import SourceFile, source_files
from .storing import content_id


def describe_site(
    lake: Lake, name: str, path: str | Path, *, change_source: bool = False, **options: Any
) -> SiteSettings:
    """The site's settings with these options. Options that are None stay as they were.

    Only with `change_source` may a site that has rows take another format, or a folder with other files.
    """
    if not name.strip() or not name.isprintable() or len(name.encode()) > 64:
        raise LungcastError("A site's name must be 1 to 64 printable characters.")
    known, folder = lake.settings().sites.get(name), place(path)
    content = (known.model_dump() if known else {}) | {key: value for key, value in options.items() if value}
    if known and known.mapping and not options.get("mapping"):
        content["mapping"] = _moved_along(known.mapping, known.path, folder)
    if mapping := content.get("mapping") or next(folder.glob("mapping.toml"), None):
        content["mapping"] = str(place(mapping))
    site = SiteSettings.parse(content | {"path": str(folder)}, "the options")
    if known and not change_source and (place(known.path), known.format) != (folder, site.format):
        _refuse_other_source(lake, name, known, site)
    return site


def _moved_along(mapping: str, old: str, folder: Path) -> str:
    moved = folder / mapping.removeprefix(f"{old}/")
    return str(moved) if mapping.startswith(f"{old}/") and moved.is_file() else mapping


def _refuse_other_source(lake: Lake, name: str, known: SiteSettings, site: SiteSettings) -> None:
    """A slip in a site's name or folder would merge two hospitals, whose ids mean different people."""
    files = source_files(lake.snapshot(), name).values() if (lake.root / "snapshot.json").exists() else []
    # Dictionaries have no rows of their own, and are alike in many hospitals.
    telling = [file for file in files if file.live and file.parts and (file.rows or file.status == "held")]
    fix = "Give another hospital a name of its own. If this is still the same one, add --change-source."
    if site.format != known.format and any(file.status == "admitted" for file in telling):
        raise LungcastError(f"{name} is loaded in the format {known.format}, not {site.format}. {fix}")
    if telling and place(site.path) != place(known.path):
        mapping = read_mapping(site)
        if not any(_is_in(place(site.path), file, mapping) for file in sorted(telling, key=lambda file: file.size)):
            raise LungcastError(f"{name} is loaded from {known.path}, and {site.path} has none of its files. {fix}")


def _is_in(folder: Path, file: SourceFile, mapping: Mapping) -> bool:
    for name in file.sightings:
        with suppress(UnreadableFileError, FileNotFoundError, NotADirectoryError):
            if sight(folder, name, mapping):
                with opened(folder, name, mapping) as found:
                    return content_id(found, mapping) == file.file_id
    return False


def register(lake: Lake, name: str, site: SiteSettings) -> None:
    """Enter the site, unless its mapping is faulty or finds nothing in a folder that is new to the lake."""
    refuse_mixing(lake, simulated=_is_simulated(lake, site))
    mapping, known = read_mapping(site), lake.settings().sites.get(name)
    if not (known and known.path == site.path and place(site.path).is_dir()):
        _refuse_without_files(place(site.path), mapping, fetched=name in lake.settings().fhir)
    journal.prepare(lake)
    with lake.editing_settings() as document:
        document.setdefault("sites", tomlkit.table(is_super_table=True))[name] = site.model_dump(exclude_defaults=True)


def _refuse_without_files(folder: Path, mapping: Mapping, *, fetched: bool) -> None:
    # Archives are slow to open, and one plain file is enough.
    plain = list_folder(folder, mapping, run=lambda _, files: [Found() for _ in files])
    if fetched or plain.sightings or (listing := list_folder(folder, mapping)).sightings:
        return
    patterns = dict.fromkeys(pattern for source in mapping.sources for pattern in source.files)
    others = f" It has {in_short(listing.unmatched)}." if listing.unmatched else ""
    raise LungcastError(
        f"{folder} has no files named {', '.join(patterns)}.{others} Check the folder, --format and --mapping."
    )


def refuse_mixing(lake: Lake, *, simulated: bool) -> None:
    """The demo's patients must not train a model with real ones, nor the demo's models score them."""
    if any(_is_simulated(lake, site) != simulated for site in lake.settings().sites.values()):
        holds = "already has sites of its own. Give the demo" if simulated else "is the demo's. Give other data"
        raise LungcastError(f"The lake at {lake.root} {holds} another --lake.")


def _is_simulated(lake: Lake, site: SiteSettings) -> bool:
    return site.path.startswith(f"{lake.demo_folder}/")
