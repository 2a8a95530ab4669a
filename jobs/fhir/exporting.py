"""Running a bulk export. The driver starts it and reads its manifest, which name no patient; tasks get the files."""

import time
from collections import Counter
from contextlib import suppress
from datetime import datetime
from functools import partial

import httpx
from pydantic import ValidationError

from ...pipelines.fhir.replies import PEOPLE, Manifest, instant, next_page
from ...schemas.errors import LungcastError
from .. import progress
from ..lake.run import Run
from ..spark import run_tasks
from .downloading import Download, download_all
from .feed import Cursor, Feed
from .searching import complete_export
from .server import RefusedError, Server, asked_pause, json_of

_STATUS = "the request for the export's status"
_ASYNC = {"Prefer": "respond-async"}
_JSON = {"Accept": "application/json"}


def export(run: Run, feed: Feed) -> None:
    """Collect the export that an earlier run left, if there is one, and then one of all that has changed since."""
    cursor = feed.cursor("export")
    with feed.server() as server:
        if cursor.job:
            # Servers keep an export only for a while.
            with suppress(RefusedError):
                if not _collect(run, feed, server, cursor):
                    return
        cursor.job = _start(server, cursor.through)
        feed.save("export", cursor)
        _collect(run, feed, server, cursor)


def _start(server: Server, since: datetime | None) -> str:
    settings, types = server.settings, ",".join(server.settings.types)
    if settings.export_method == "GET":
        query = f"?_type={types}" + (f"&_since={instant(since)}" if since else "")
        reply = server.request("the export", "GET", settings.export + query, headers=_ASYNC)
    else:
        # Bulk Data 4 refuses types joined by commas. They are tried first all the same, because HAPI takes only the
        # first of several parameters and says nothing, which would lose data.
        try:
            reply = _post(server, [types], since)
        except RefusedError:
            reply = _post(server, settings.types, since)
    if reply.status_code != 202 or "Content-Location" not in reply.headers:
        raise LungcastError(f"The FHIR server started no export at {settings.export}. Check `url` and `export`.")
    return str(reply.url.join(reply.headers["Content-Location"]))


def _post(server: Server, types: list[str], since: datetime | None) -> httpx.Response:
    parameters = [{"name": "_type", "valueString": kind} for kind in types]
    parameters += [{"name": "_since", "valueInstant": instant(since)}] if since else []
    body, headers = {"resourceType": "Parameters", "parameter": parameters}, {"Content-Type": "application/fhir+json"}
    return server.request("the export", "POST", server.settings.export, headers=_ASYNC | headers, json=body)


def _collect(run: Run, feed: Feed, server: Server, cursor: Cursor) -> bool:
    """Whether the export was complete. The cursor moves only then."""
    try:
        with progress.step(f"{feed.site}: wait for the export"):
            manifests = _await_manifests(server, cursor.job or "")
        if not manifests:
            run.problems.append(f"{feed.site}: the server's export is not ready. The next run will collect it.")
            return False
        downloads = _downloads(manifests)
        errors = _download(run, feed, downloads)
        # Any other export follows one that had all the patients.
        if feed.settings.export.startswith("Group/") or not cursor.through:
            _fetch_patients(run, feed, downloads)
    except RefusedError:
        _release(feed, server, cursor)
        raise
    if errors:
        run.problems.append(
            f"{feed.site}: the export is incomplete, and the next run will ask for it again. The server reports "
            f"{', '.join(f'{code} ({count:,})' for code, count in sorted(errors.items()))}; see the errors-* files "
            f"under {feed.folder / 'exports'}. List the codes that are to be expected in tolerated_errors."
        )
    else:
        cursor.through = manifests[0].time
    _release(feed, server, cursor)
    return not errors


def _await_manifests(server: Server, job: str) -> list[Manifest]:
    deadline, backoff = time.monotonic() + 60 * server.settings.export_wait_minutes, 0.5
    while (reply := server.request(_STATUS, "GET", job, headers=_JSON)).status_code == 202:
        pause, backoff = asked_pause(reply) or backoff, min(2 * backoff, 60)
        if time.monotonic() + pause > deadline:
            return []
        time.sleep(pause)
    first = json_of(_STATUS, reply)
    try:
        return [Manifest(**page) for page in (first, *server.pages(_STATUS, next_page(first), headers=_JSON))]
    except ValidationError as error:
        fields = sorted({str(fault["loc"][0]) for fault in error.errors()})
        raise RefusedError(f"The export's manifest has no sound {', '.join(fields)}. Tell its administrator.") from None


def _downloads(manifests: list[Manifest]) -> list[Download]:
    files = {
        file.url: Download(file, kind, manifest.needs_token, manifests[0].time)
        for manifest in manifests
        for kind in ("output", "deleted", "errors")
        for file in getattr(manifest, kind)
    }
    return list(files.values())


def _download(run: Run, feed: Feed, downloads: list[Download]) -> Counter[str]:
    """Fetch the files, and count the errors that they report."""
    tasks = min(feed.settings.connections, len(downloads))
    shares = [downloads[first::tasks] for first in range(tasks)]
    results = run_tasks(run, f"{feed.site}: download {len(downloads):,} files", partial(download_all, feed), shares)
    if refusal := next((result.refusal for result in results if result.refusal), None):
        raise RefusedError(refusal)
    errors = sum((result.errors for result in results), Counter[str]())
    return Counter({code: count for code, count in errors.items() if code not in feed.settings.tolerated_errors})


def _fetch_patients(run: Run, feed: Feed, downloads: list[Download]) -> None:
    outputs = [each for each in downloads if each.kind == "output" and each.file.type in (*PEOPLE, None)]
    files = [output.path(feed.folder) for output in outputs]
    (refusals,) = run_tasks(run, f"{feed.site}: fetch missing patients", partial(complete_export, feed), [files])
    if refusals:
        run.problems.append(
            f"{feed.site}: {len(refusals):,} of the export's patients came without a Patient resource, so their age "
            f"and sex may be missing. {refusals[0]}"
        )


def _release(feed: Feed, server: Server, cursor: Cursor) -> None:
    """Forget the job, and let the server delete its files. Not all servers take that request."""
    job, cursor.job = cursor.job, None
    feed.save("export", cursor)
    with suppress(LungcastError):
        server.request("the export's removal", "DELETE", job or "")
