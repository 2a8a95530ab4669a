"""Flows that bring sites' files into the lake. Each returns its problems, and goes on past them where it can."""

from contextlib import suppress

from ..jobs import forgetting, maintenance, repairing
from ..jobs.control.watching import watch
from ..jobs.lake.store import Lake
from ..jobs.load import feed, loading, overrule
from ..jobs.load import rebuild as rebuilding
from ..jobs.load.site import Period
from ..jobs.models.scoring import score_changes
from ..jobs.running import noting_failure, running
from .engine import flow, task
from .fhir import fetch_export

load_site = task(loading.load_site)


@flow
def backfill(lake: str, site: str, period: Period | None = None) -> list[str]:
    with running(Lake.at(lake), "backfill") as run:
        with noting_failure(run, site):
            fetch_export(run, site)
        task(loading.ask_for)(run, site, period)
        load_site(run, site, period)
    return run.problems


@flow
def nightly(lake: str) -> list[str]:
    with running(Lake.at(lake), "nightly") as run:
        for site in run.settings.sites:
            # What the hourly searches fetched is loaded even if the export fails.
            with noting_failure(run, site):
                fetch_export(run, site)
            with noting_failure(run, site):
                load_site(run, site)
                task(feed.check_feed)(run, site)
        with noting_failure(run, "scoring"):
            task(score_changes)(run)
        with noting_failure(run, "monitoring"):
            task(watch)(run)
    # Maintenance needs the lake to itself. Beside a backfill or a training run, it waits for another night.
    with (
        noting_failure(run, "maintenance"),
        suppress(BlockingIOError),
        running(run.lake, "maintain", alone=True, wait=False) as tidying,
    ):
        task(maintenance.maintain)(tidying, run.settings.load.keep_versions_days)
    return run.problems


@flow
def rebuild(lake: str, tables: list[str]) -> list[str]:
    with running(Lake.at(lake), "rebuild") as run:
        for site in run.settings.sites:
            with noting_failure(run, site):
                task(rebuilding.rebuild_site)(run, site, tables)
    return run.problems


@flow
def release(lake: str, site: str, file: str) -> list[str]:
    with running(Lake.at(lake), "release") as run:
        task(overrule.release, repeatable=False)(run, site, file)
        task(score_changes)(run)
    return run.problems


@flow
def withdraw(lake: str, site: str, file: str) -> list[str]:
    with running(Lake.at(lake), "withdraw") as run:
        task(overrule.withdraw, repeatable=False)(run, site, file)
        task(score_changes)(run)
    return run.problems


@flow
def forget(lake: str, site: str, patient_digest: str) -> list[str]:
    with running(Lake.at(lake), "forget", alone=True) as run:
        task(forgetting.forget)(run, site, patient_digest)
    return run.problems


@flow
def maintain(lake: str) -> list[str]:
    with running(Lake.at(lake), "maintain", alone=True) as run:
        task(maintenance.maintain)(run, run.settings.load.keep_versions_days)
    return run.problems


@flow
def repair(lake: str, lose_rows: bool = False) -> list[str]:
    # No run can start, or be recorded, until the snapshot, the journal and the logs are whole.
    task(repairing.repair_bookkeeping)(Lake.at(lake))
    with running(Lake.at(lake), "repair", alone=True) as run:
        for site in task(repairing.repair_tables, repeatable=False)(run, lose_rows):
            with noting_failure(run, site):
                task(loading.catch_up)(run, site, [])
        task(score_changes)(run)
    return run.problems
