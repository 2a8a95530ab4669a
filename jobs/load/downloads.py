"""Clearing forgotten patients from the files that Lungcast itself has fetched into a FHIR site's folder."""

from functools import partial
from pathlib import Path

from ...pipelines.sources.fhir.traces import line_without
from ...pipelines.sources.streams import open_bytes
from ...pipelines.sources.traces import Forgotten
from ...schemas.tables.provenance import FORGOTTEN
from ..fhir.feed import whole_file
from ..lake.places import replace_file
from ..spark import run_tasks
from .discovery import Sighting, sight
from .erasure import forgotten_at
from .intake import unread
from .site import Site

_CENSUS = ".census"
_FETCHED = ("exports/*/*.gz", "updates/*/*.ndjson.gz")


def clear_downloads(site: Site, *, all_of_them: bool) -> None:
    """Rewrite the files that name anyone forgotten: all, or those that are yet to be loaded.

    A file that is loaded keeps its place among the site's files, since its stored rows are cleared as well.
    """
    if site.name not in site.run.settings.fhir or site.snapshot.files(FORGOTTEN, site=site.name).is_empty():
        return
    paths = [path for pattern in (*_FETCHED, _CENSUS) for path in site.folder.glob(pattern)]
    seen = [one for path in paths if (one := _sighting(site, "/".join(path.parts[len(site.folder.parts) :])))]
    new = {sighting.name for sighting in unread(site, seen)}
    names = [sighting.name for sighting in seen if all_of_them or sighting.name in new]
    run_tasks(site.run, f"{site.name}: erase from downloads", partial(_clear, site.folder, forgotten_at(site)), names)
    loaded = set(names) - new
    for file in site.files.values():
        file.sightings |= {n: now.stamp for n in loaded & file.sightings.keys() if (now := _sighting(site, n))}


def _sighting(site: Site, name: str) -> Sighting | None:
    return sight(site.folder, name, site.mapping)


def _clear(folder: Path, gone: Forgotten, name: str) -> None:
    path = folder / name
    if name == _CENSUS:
        patients = path.read_text().split()
        if (others := [patient for patient in patients if not gone.has(patient, gone.patients)]) != patients:
            replace_file(path, "\n".join(others))
        return
    with open_bytes(path) as lines:
        if all(line_without(text, gone) == text for text in map(bytes.decode, lines)):
            return
    with whole_file(path) as file, open_bytes(path) as lines:
        file.writelines(line_without(line.decode(), gone).encode() for line in lines)
