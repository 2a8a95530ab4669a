"""Loading a site, in commits that each leave the lake whole. A load that is interrupted goes on where it stopped."""

from ..lake.run import Run
from .admit import admit, out_of_date
from .dictionaries import unchecked
from .discovery import Sighting, discover
from .erasure import due_for_erasure
from .intake import first_batch, take_in_files, unread
from .publish import has_stale, publish
from .rebuild import refresh
from .site import Period, locked_site


def load_site(run: Run, name: str, period: Period | None = None) -> None:
    """Take in the site's new and changed files, and publish whatever they touch."""
    with locked_site(run, name) as site:
        sightings = discover(site.folder, site.mapping)
    catch_up(run, name, sightings, period)


def catch_up(run: Run, name: str, sightings: list[Sighting], period: Period | None = None) -> None:
    while True:
        with locked_site(run, name) as site:
            sightings = unread(site, sightings)
            batch = first_batch(site, sightings)
            outdated = out_of_date(site) or unchecked(site, held=False) or unchecked(site, held=True)
            if batch or outdated or due_for_erasure(site):
                admit(site, take_in_files(site, batch, period))
                sightings = list(set(sightings) - set(batch))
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
