"""A person's word on a file: releasing one that is held, and withdrawing one that is wrong."""

from ...schemas.errors import LungcastError
from ...schemas.locations import place
from ..lake.run import Run
from .admit import admit
from .intake import set_status
from .loading import catch_up
from .site import Site, SourceFile, locked_site


def release(run: Run, name: str, file_name: str) -> None:
    """Admit a file in spite of its gate, undo its withdrawal, or vouch for the years of its stays."""
    with locked_site(run, name) as site:
        file = _find(site, file_name, ("held", "withdrawn", "replaced", "admitted"))
        if file.fault or not file.parts:
            raise LungcastError(f"{file.file} has no rows that could be admitted. {file.reason or ''}")
        set_status(file, "admitted")
        file.released = True
        admit(site)
    catch_up(run, name, [])


def withdraw(run: Run, name: str, file_name: str) -> None:
    """Take a file's rows out of the tables, and keep them out if the same content is sent again."""
    with locked_site(run, name) as site:
        set_status(_find(site, file_name, ("admitted", "held")), "withdrawn")
        admit(site)
    catch_up(run, name, [])


def _find(site: Site, name: str, statuses: tuple[str, ...]) -> SourceFile:
    """The one file with this name or id, among those with these statuses."""
    path, folder = str(place(name)), f"{site.folder}/"
    relative = path.removeprefix(folder) if path.startswith(folder) else name
    named = [
        file
        for file in site.files.values()
        if {name, relative} & {file.file, *file.sightings} or (len(name) >= 8 and file.file_id.startswith(name))
    ]
    found = [file for file in named if file.status in statuses]
    found = [file for file in found if file.status != "admitted" or "withdrawn" not in statuses] or found
    found = [file for file in found if file.live] or found
    if len(found) == 1:
        return found[0]
    versions = "; ".join(f"{f.file_id[:8]} ({f.status}, loaded {f.loaded_time:%Y-%m-%d %H:%M})" for f in named)
    if found:
        raise LungcastError(f"{name} has several versions. Name one by its id: {versions}.")
    hint = f"Its versions are {versions}." if named else "The table source_files lists the site's files."
    raise LungcastError(f"{site.name} has no {' or '.join(statuses[:2])} file {name}. {hint}")
