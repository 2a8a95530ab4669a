"""Entering a site that is fetched from a FHIR server, and whose folder is therefore empty at first."""

from typing import Any

import tomlkit

from ...schemas.errors import LungcastError
from ...schemas.locations import place
from ...schemas.mapping import read_mapping
from ...schemas.settings.fhir import FhirSettings
from ...schemas.settings.loading import SiteSettings
from ..lake import journal
from ..lake.places import make_folder, replace_file
from ..lake.store import Lake
from ..load.registration import refuse_mixing
from ..load.site import source_files
from .keys import read_key


def connect_site(lake: Lake, name: str, site: SiteSettings, change_source: bool = False, **options: Any) -> None:
    """Options that are None stay as they were, and so do the settings that have no option."""
    settings, given = lake.settings(), {key: value for key, value in options.items() if value is not None}
    if name in settings.sites and settings.sites[name].format != "fhir":
        raise LungcastError(f"{name} is loaded from {settings.sites[name].format} files. Choose another site's name.")
    if f"{site.path}/".startswith(f"{lake.root}/"):
        raise LungcastError(
            "The server's files name patients, and pseudonyms do not reach them. Choose a folder outside the lake."
        )
    refuse_mixing(lake, simulated=False)
    known = settings.fhir[name].model_dump() if name in settings.fhir else {}
    server = FhirSettings.parse(known | given, "the options")
    loaded = known and not change_source and any(file.rows for file in source_files(lake.snapshot(), name).values())
    if loaded and server.url != known["url"]:
        raise LungcastError(
            f"{name} is loaded from another server. Give another hospital a name of its own. If this is still the same "
            "one, add --change-source."
        )
    read_mapping(site)
    if not server.key_block:
        read_key(server, None)
    make_folder(place(site.path), 0o700)
    # In a bucket, a folder exists only while it holds something.
    replace_file(place(site.path) / ".keep", "")
    journal.prepare(lake)
    with lake.editing_settings() as document:
        for section, values in {"sites": site.model_dump(exclude_defaults=True), "fhir": given}.items():
            document.setdefault(section, tomlkit.table(is_super_table=True)).setdefault(name, {}).update(values)
