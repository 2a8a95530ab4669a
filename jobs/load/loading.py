"""Loading a site, in commits that each leave the lake whole. A load that is interrupted goes on where it stopped."""

from functools import partial

from ...schemas.patterns import TRUTH_FILE
from .. import progress
from ..lake.run import Run
from ..spark import run_tasks
from .admit import admit, out_of_date
from .dictionaries import unchecked
from .discovery import list_folder
from .downloads import clear_downloads
from .erasure import due_for_erasure
from .intake import first_batch, set_status, take_in_files, unread
from .listing import Listing, Sighting, in_short, keep_listing, last_listing
from .publish import has_stale, publish
from .rebuild import refresh
from .site import Period, Site, locked_site


def load_site(run: Run, name: str, period: Period | None = None) -> None:
    """Take in the site's new and changed files, and publish whatever they touch."""
    with locked_site(run, name) as site:
        clear_downloads(site, all_of_them=False)
        listing = _look(site)
        _retire_archives(site, listing)
    catch_up(run, name, listing.sightings, period)


def _look(site: Site) -> Listing:
    """List the site's folder, and tell of the files that are not read: all in a backfill, and else the new ones."""
    lake, last = site.run.lake, last_listing(site.run.lake, site.name)
    listing = list_folder(site.folder, site.mapping, last.opened, partial(run_tasks, site.run, f"{site.name}: list"))
    if (listing.unmatched, listing.opened) != (last.unmatched, last.opened):
        keep_listing(lake, site.name, listing)
    told = set() if site.run.command == "backfill" else set(last.unmatched)
    # The simulator's answers lie beside its feed on purpose.
    told.add(TRUTH_FILE)
    if names := [name for name in listing.unmatched if name not in told]:
        progress.say(f"{site.name}: not read, since no table of the format or mapping fits: {in_short(names, 40)}.")
    return listing


def _retire_archives(site: Site, listing: Listing) -> None:
    """An archive or workbook that was held as a whole gives way to its contents, once those can be listed."""
    held = {name: file for file in site.files.values() if file.status == "held" for name in file.sightings}
    if not held:
        return
    names = [*(sighting.name for sighting in listing.sightings), *listing.unmatched]
    listed = {name[:end] for name in names for end, letter in enumerate(name) if letter == "/"} - set(names)
    for name in held.keys() & listed:
        del held[name].sightings[name]
        if not held[name].sightings:
            set_status(held[name], "replaced")
    if held.keys() & listed:
        admit(site)


def catch_up(run: Run, name: str, sightings: list[Sighting], period: Period | None = None) -> None:
    while True:
        with locked_site(run, name) as site:
            sightings = unread(site, sightings)
            chosen = set(first_batch(site, sightings))
            # In the order of the listing, since a compressed tar can only be read forwards.
            batch = [sighting for sighting in sightings if sighting in chosen]
            outdated = out_of_date(site) or unchecked(site, held=False) or unchecked(site, held=True)
            if batch or outdated or due_for_erasure(site):
                admit(site, take_in_files(site, batch, period))
                sightings = [sighting for sighting in sightings if sighting not in chosen]
            elif has_stale(site):
                publish(site)
            else:
                break
    refresh(run, name)


def ask_for(run: Run, name: str, period: Period | None) -> None:
    """Extend the files that earlier backfills limited by admission date to this period too, or to all dates."""
    with locked_site(run, name) as site:
        limited = [file for file in site.files.values() if file.periods and period not in file.periods]
        for file in limited:
            file.periods = period and [*(file.periods or []), period]
        if limited:
            admit(site)
