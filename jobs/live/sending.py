"""Emptying a site's outbox, in rounds that each end in a commit.

A message is committed as pending before it is first sent, and as sent only once it is acknowledged. So a run that is
killed in between loses nothing: the next one sends the message again, and the receiver knows it by its control id.
"""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import polars as pl

from ...pipelines.live.messages import oru
from ...pipelines.live.outbox import PENDING, cleared, in_sending_order, reviewed, withheld_for
from ...schemas.settings import Settings
from ...schemas.settings.live import LiveSettings, Receiver
from ...schemas.tables.clinical import ENCOUNTERS
from ...schemas.tables.outbox import OUTBOX
from .. import progress
from ..control.ledger import is_silent
from ..lake.change import Change
from ..lake.run import Run
from ..lake.store import Snapshot
from ..load.site import site_settings
from ..models.registry import serving_versions, site_versions
from ..models.tasks import all_tasks
from ..spark import on_executor
from .mllp import Link, UnansweredError, UnreachableError, linked

# The longest that sending goes on after a site is silenced, and the most work that a kill makes the next run repeat.
ROUND_SECONDS = 30.0
_UNANSWERED_IN_A_ROW = 3

Row = dict[str, Any]


@dataclass
class _Round:
    """What came of a round, in words that name no patient."""

    counts: Counter[str] = field(default_factory=Counter)
    fault: str | None = None
    faulted: set[str] = field(default_factory=set)
    """The control ids that are not worth trying again in this cycle."""
    cut_short: bool = False
    withheld: Counter[str] = field(default_factory=Counter)


def hindrance(settings: Settings, site: str) -> str | None:
    """Why nothing can be sent to the site, even for a task that has left silent mode."""
    if site not in settings.live or settings.live[site].receiver is None:
        return f"Say where its scores go, under [live.{site}.receiver] in lungcast.toml."
    if site_settings(settings, site).pseudonyms:
        return "The site's ids are pseudonyms, by which the hospital can find no patient. Load it again without them."
    return None


def _speaking(snapshot: Snapshot, settings: Settings, site: str) -> dict[str, int]:
    """The tasks whose scores may go to the site's bedside, each with the version that serves there."""
    if hindrance(settings, site):
        return {}
    named = settings.live[site].tasks
    tasks = [task for task in serving_versions(snapshot) if task in (all_tasks(settings) if named is None else named)]
    loud = [task for task in tasks if not is_silent(snapshot, settings, task, site)]
    return {task: site_versions(snapshot, task)[site][0] for task in loud}


def send_site(run: Run, site: str) -> None:
    """Send what is pending. The caller holds the site's cycle lock."""
    total, failures, started = _Round(), 0, time.monotonic()
    while (snapshot := run.lake.snapshot()).files(OUTBOX, site=site, status="pending").height:
        # Someone may have silenced the site since this run began.
        settings = run.lake.settings()
        live = settings.live.get(site) or LiveSettings()
        work = partial(_send_round, run, snapshot, site, live, _speaking(snapshot, settings, site), total.faulted)
        staged, outcome = on_executor(run, f"{site}: send", work)
        change = Change(run, site)
        change.include(staged)
        change.commit()
        say_withheld(site, outcome.withheld)
        total.counts["pending"] = 0
        total = _Round(total.counts + outcome.counts, outcome.fault or total.fault, total.faulted | outcome.faulted)
        failures += not outcome.cut_short
        if live.receiver is None or total.counts["pending"] <= len(total.faulted) or failures >= live.receiver.attempts:
            break
        pause = 0 if outcome.cut_short else live.receiver.pause_seconds * 2 ** (failures - 1)
        if time.monotonic() + pause - started > live.receiver.most_minutes * 60:
            break
        time.sleep(pause)
    _report(run, site, total)


def say_withheld(site: str, reasons: Counter[str]) -> None:
    for reason, count in sorted(reasons.items()):
        progress.say(f"{site}: {count:,} scores are withheld: {reason}.")


def _report(run: Run, site: str, total: _Round) -> None:
    if total.counts:
        progress.say(f"{site}: " + ", ".join(f"{n:,} {status}" for status, n in sorted(total.counts.items())) + ".")
    if waiting := total.counts["pending"]:
        run.problems.append(
            f"{site}: {waiting:,} messages wait in the outbox for the next cycle. "
            f"The receiver did not take them: {total.fault or 'it is too slow'}."
        )
    if stale := total.counts["stale"]:
        run.problems.append(f"{site}: {stale:,} messages went stale before the receiver took them. `outbox` has them.")


def _send_round(
    run: Run, snapshot: Snapshot, site: str, live: LiveSettings, versions: dict[str, int], skipped: set[str]
) -> tuple[Change, _Round]:
    rows = cleared(snapshot.read(OUTBOX, site=site, status="pending"), versions)
    rows = reviewed(rows, snapshot.read(ENCOUNTERS, site=site), live, datetime.now(UTC))
    messages, outcome = in_sending_order(rows).to_dicts(), _Round()
    if live.receiver:
        due = [row for row in messages if row["status"] == "pending" and row["control_id"] not in skipped]
        _send_all(due, live, live.receiver, outcome)
    rows = pl.DataFrame(messages, OUTBOX.schema)
    outcome.counts, outcome.withheld = Counter(rows["status"]), withheld_for(rows)
    change = Change(run, site)
    change.replace(OUTBOX, rows.filter(PENDING), site=site, status="pending")
    change.append(OUTBOX, rows.filter(~PENDING))
    return change, outcome


def _send_all(rows: list[Row], live: LiveSettings, receiver: Receiver, outcome: _Round) -> None:
    """Try each message once, and note in its row what came of it."""
    ends, unanswered = time.monotonic() + min(ROUND_SECONDS, receiver.most_minutes * 60), 0
    with linked(receiver) as link:
        for row in rows:
            if time.monotonic() > ends:
                outcome.cut_short = not unanswered
                return
            try:
                _send_one(link, row, live, receiver, outcome)
                unanswered = 0
            except UnreachableError as error:
                outcome.fault = str(error)
                return
            except UnansweredError as error:
                outcome.fault, unanswered = str(error), unanswered + 1
                row |= {"attempts": row["attempts"] + 1, "note": outcome.fault}
                if unanswered == _UNANSWERED_IN_A_ROW:
                    return


def _send_one(link: Link, row: Row, live: LiveSettings, receiver: Receiver, outcome: _Round) -> None:
    if row["time"] + live.stale < datetime.now(UTC):
        row["status"] = "stale"
        return
    answer = link.send(row["control_id"], oru(row, receiver))
    row["attempts"] += 1
    if answer.accepted:
        row |= {"status": "sent", "note": None, "sent_time": datetime.now(UTC)}
        return
    row["note"] = f"{answer.code} {answer.words}".strip()
    outcome.fault = "it refused them, and `outbox.note` has its reasons"
    if answer.faults_the_message:
        outcome.faulted.add(row["control_id"])
