"""Taking new and changed files into a site's list of source files."""

from collections import defaultdict
from datetime import UTC, datetime
from functools import partial

from ...pipelines.sources.order import Delivery, Series, series_of
from ...schemas.expectations import prepare_gates
from ...schemas.sources import DictionarySource, EncounterSource
from .. import progress
from ..spark import run_tasks
from .discovery import Sighting
from .site import Period, Site, SourceFile, Status
from .storing import Arrival, Intake, take_in

# The names of a month of hourly files show how their dates are written.
_ENOUGH_NAMES = 750


def unread(site: Site, sightings: list[Sighting]) -> list[Sighting]:
    """The files that are new, or changed, or that could not be read and may be under today's mapping and limits."""
    recipe, limit = site.recipe, site.run.settings.load.max_file_gigabytes * 1e9

    def worth_retrying(file: SourceFile) -> bool:
        # A file that was too large to hash goes by its stamp.
        fits_now = file.file_id in file.sightings.values() and file.size <= limit
        return file.live and not file.parts and (file.recipe != recipe or fits_now)

    seen = {item for file in site.files.values() if not worth_retrying(file) for item in file.sightings.items()}
    return [sighting for sighting in sightings if (sighting.name, sighting.stamp) not in seen]


def first_batch(site: Site, sightings: list[Sighting]) -> list[Sighting]:
    """As many files as one commit should take.

    Dictionaries go first, small before large, and then encounters, so that events can be read and checked against them.
    The rest is in file order, which a load that is killed and run again therefore keeps.
    """

    def turn(sighting: Sighting) -> tuple[int, int, str]:
        kinds = {type(source) for source in site.mapping.sources_of(sighting.name)}
        order = Delivery.of(sighting.name, site.run.start_time, site.run.start_time).order
        return (0, sighting.size, order) if DictionarySource in kinds else (1, EncounterSource not in kinds, order)

    batch, room = [], site.run.settings.load.batch_megabytes * 1e6
    for sighting in sorted(sightings, key=turn):
        if room > 0:
            batch.append(sighting)
            room -= sighting.size
    return batch


def take_in_files(site: Site, batch: list[Sighting], period: Period | None) -> dict[str, str]:
    """Store the files. For each new one that completes an unfinished one, return both their ids."""
    if not batch:
        return {}
    prepare_gates()
    stored = frozenset(file.file_id for file in site.files.values() if file.parts or not file.live)
    limit = site.run.settings.load.max_file_gigabytes * 1e9
    intake = Intake(site.folder, site.store, site.mapping, stored, limit, site.pseudonym_key())
    earlier = {name: file for file in site.files.values() for name in file.sightings}
    unfinished = {name: file.size for name, file in earlier.items() if file.ends_mid_line}
    items = [(sighting, unfinished.get(sighting.name)) for sighting in batch]
    arrivals = run_tasks(site.run, f"{site.name}: read files", partial(take_in, intake), items)
    completions = {}
    for sighting, arrival in zip(batch, arrivals, strict=True):
        if arrival is None:
            progress.say(f"{site.name}: {sighting.name} is still being written, and is left for the next run.")
            continue
        old = earlier.get(sighting.name)
        if old is not None and old.file_id != arrival.file_id:
            _give_way(old, sighting.name)
            completions |= {arrival.file_id: old.file_id} if arrival.start_id == old.file_id else {}
    series = _series(site, batch)
    for arrival in filter(None, arrivals):
        name = arrival.sighting.name
        _enter(
            site, arrival, Delivery.of(name, site.run.start_time, datetime.now(UTC), series[series_of(name)]), period
        )
    return completions


def _series(site: Site, sightings: list[Sighting]) -> dict[str, Series]:
    names, earlier = defaultdict(list), defaultdict(list)
    for sighting in sightings:
        names[series_of(sighting.name)].append(sighting.name)
    for delivery in [file.delivery for file in site.files.values()][::-1]:
        earlier[series_of(delivery.name)].append(delivery)
    return {
        key: Series(new + [one.name for one in earlier[key][:_ENOUGH_NAMES]], earlier[key])
        for key, new in names.items()
    }


def _give_way(old: SourceFile, name: str) -> None:
    del old.sightings[name]
    if old.status == "held" and not old.sightings:
        set_status(old, "replaced")


def _enter(site: Site, arrival: Arrival, delivery: Delivery, period: Period | None) -> None:
    file, name, now = site.files.get(arrival.file_id), delivery.name, delivery.seen
    if file is not None and _is_sent_again(file, delivery):
        _move_later(file, delivery)
    if file is None or (file.live and not file.parts):
        file = site.files[arrival.file_id] = SourceFile(
            file=name,
            file_id=arrival.file_id,
            loaded_time=now,
            changed_time=now,
            run_id=site.run.run_id,
            delivery=file.delivery if file else delivery,
            sightings=file.sightings if file else {},
            size=arrival.sighting.size,
            ends_mid_line=arrival.ends_mid_line,
            source_rows=arrival.source_rows,
            fault=arrival.fault,
            parts=arrival.parts,
            periods=[period] if period else None,
        )
    elif file.status == "replaced" and file.reason:
        # What was held has come back, and must be judged and reported again.
        set_status(file, "held")
    file.sightings[name] = arrival.sighting.stamp


def _is_sent_again(file: SourceFile, delivery: Delivery) -> bool:
    """Whether known content under this name is a new delivery, and not a file that was moved, copied or rotated."""
    name, last = delivery.name, file.delivery.name
    if name in file.sightings or series_of(name) != series_of(last):
        return False
    return name == last or bool(delivery.named_time) or last in file.sightings


def _move_later(file: SourceFile, delivery: Delivery) -> None:
    """Content that comes back after a correction undoes it, so its events must be resolved again."""
    if delivery.order > file.order:
        file.delivery = delivery
        if file.status == "admitted" and file.named("events"):
            file.recipe = ""


def set_status(file: SourceFile, status: Status) -> None:
    """Change the status, and have the file harmonised afresh if it is to be live."""
    file.status, file.changed_time = status, datetime.now(UTC)
    file.recipe, file.harmonised = "", []
