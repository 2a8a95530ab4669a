"""The task that fetches what has changed on the server, by paged searches."""

import gzip
import json
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, TypeVar
from urllib.parse import quote

from ...pipelines.fhir.replies import (
    PEOPLE,
    Resource,
    dated,
    error_codes,
    instant,
    patients_lacking,
    patients_named,
    resources_in,
)
from ...schemas.errors import LungcastError
from ..lake.places import replace_file
from .feed import Feed, whole_file
from .server import RefusedError, Server

Item = TypeVar("Item")
Result = TypeVar("Result")

# Patients' ids as the server has them belong with its files: the lake may know only their pseudonyms.
_CENSUS = ".census"


@dataclass(frozen=True)
class Searched:
    through: datetime
    resources: int
    refusals: list[str]
    """Why the server kept back a patient's data, once for each such patient."""


def search_since(feed: Feed, through: datetime | None) -> Searched:
    """Write the changes as one file or not at all, so that nobody is scored on an hour's vitals without its labs."""
    settings, now = feed.settings, datetime.now(UTC)
    searches, lookback = settings.hourly_searches, now - timedelta(hours=settings.lookback_hours)
    since = through - timedelta(minutes=settings.overlap_minutes) if through else lookback
    by_patient = [search for search in searches if "{patient}" in search]
    path = feed.folder / "updates" / f"{now:%Y-%m}" / f"{now:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}.ndjson.gz"
    roll = feed.folder / _CENSUS
    with feed.server() as server, whole_file(path) as file:
        session = _Session(server, file)
        in_bed = session.census() if by_patient or not through else set()
        session.each(lambda search: session.fetch(search, since), [s for s in searches if s not in by_patient])
        # Those who have left since the last time are asked about once more, for their discharge.
        known = set(roll.read_text().split()) if by_patient and roll.exists() else set()
        starts = dict.fromkeys(in_bed, min(since, lookback)) | dict.fromkeys(known, since) if by_patient else {}
        answers = session.each(lambda p: session.follow(p, by_patient, starts[p], new=p not in known), starts)
        refusals = {patient: answer for patient, answer in zip(starts, answers, strict=True) if answer}
        if refusals and len(refusals) == len(starts):
            raise LungcastError(next(iter(refusals.values())))
        unnamed = session.complete(patients_lacking(session.people) - starts.keys())
    if not session.seen:
        path.unlink()
    if by_patient:
        # A patient who is left off counts as new next time, which makes up for what was missed.
        replace_file(roll, "\n".join(sorted(in_bed - refusals.keys())))
    return Searched(server.started or now, len(session.seen), [*refusals.values(), *unnamed])


def complete_export(feed: Feed, files: list[Path]) -> list[str]:
    """Fetch the Patients that an export's files name but lack, and return why any was refused.

    An export of a group has only what has changed, and joining the group does not change a Patient.
    """
    lacking = patients_lacking(resource for file in files for resource in _people_in(file))
    if not lacking:
        return []
    with feed.server() as server, whole_file(files[0].with_name("patients.ndjson.gz")) as file:
        return _Session(server, file).complete(lacking)


def _people_in(path: Path) -> Iterator[Resource]:
    with path.open("rb") as file, gzip.GzipFile(fileobj=file) as lines:
        yield from map(json.loads, lines)


class _Session:
    def __init__(self, server: Server, file: IO[bytes]) -> None:
        self._server, self._file, self._writing = server, file, threading.Lock()
        self.seen: set[int] = set()
        self.people: list[Resource] = []

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        with ThreadPoolExecutor(self._server.settings.connections) as pool:
            return list(pool.map(function, items))

    def census(self) -> set[str]:
        pages = self._results("the request for the census", self._server.settings.census)
        resources = [resource for page in pages for resource in page]
        self._write(resources)
        return {patient for resource in resources for patient in patients_named(resource)}

    def complete(self, patients: set[str]) -> list[str]:
        """Fetch these Patients, without whom a stay has no age or sex, and return why any was refused."""

        def refusal(patient: str) -> str | None:
            try:
                self.fetch("Patient/{patient}", datetime.now(UTC), patient)
            except RefusedError as error:
                return str(error)
            return None

        wanted = sorted(patients) if "Patient" in self._server.settings.types else []
        return list(filter(None, self.each(refusal, wanted)))

    def follow(self, patient: str, searches: list[str], since: datetime, *, new: bool) -> str | None:
        """Fetch one patient's changes. A record that is closed to this client must not stop everyone's scores."""
        try:
            for search in ["Patient/{patient}"] * new + searches:
                self.fetch(search, since, patient)
        except RefusedError as error:
            if error.status not in (403, 404, 410):
                raise
            return str(error)
        return None

    def fetch(self, search: str, since: datetime, patient: str = "") -> None:
        what = f"the search for {search.partition('?')[0]}"
        try:
            for page in self._results(what, search.format(since=instant(since), patient=quote(patient, safe=""))):
                self._write(page)
        except RefusedError as error:
            if patient or error.status not in (400, 403, 422):
                raise
            raise LungcastError(f"{error} If it searches only by patient, set per_patient = true.") from None

    def _results(self, what: str, url: str) -> Iterator[list[Resource]]:
        url += f"&_count={self._server.settings.page_size}" if "?" in url and "_count=" not in url else ""
        # A server may otherwise answer from its cache, or drop a condition that it does not know and send everything.
        headers = {"Cache-Control": "no-cache", "Prefer": "handling=strict"}
        for page in self._server.pages(what, url, headers=headers):
            resources = list(resources_in(page))
            outcomes = [resource for resource in resources if resource.get("resourceType") == "OperationOutcome"]
            if codes := sorted({code for outcome in outcomes for code in error_codes(outcome)}):
                message = f"The FHIR server answered {what} only in part ({', '.join(codes)})."
                raise RefusedError(message, 403 if {"forbidden", "suppressed", "security"} & set(codes) else 500)
            yield [resource for resource in resources if resource not in outcomes]

    def _write(self, resources: list[Resource]) -> None:
        fetched = self._server.started or datetime.now(UTC)
        lines = [json.dumps(dated(resource, fetched), separators=(",", ":")) + "\n" for resource in resources]
        with self._writing:
            # What a search includes comes again on each of its pages.
            fresh = [line for line in dict.fromkeys(lines) if hash(line) not in self.seen]
            self.seen.update(map(hash, fresh))
            self.people += [resource for resource in resources if resource.get("resourceType") in PEOPLE]
            self._file.write("".join(fresh).encode())
