"""Adding a site's new prediction times to the live record, with their alerts and messages, in one commit a task.

A cycle keeps no state of its own. What to score and which stays are silenced both follow from that record.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import polars as pl

from ...pipelines.live.outbox import AHEAD, addressed, queued, withheld_for
from ...schemas.errors import LungcastError, describe
from ...schemas.settings.live import LOOK_BACK_HOURS, LiveSettings
from ...schemas.tables import TABLES
from ...schemas.tables.alerts import ALERTS, RELEVANCE
from ...schemas.tables.clinical import ENCOUNTERS, EVENTS
from ...schemas.tables.models import PREDICTIONS
from ...schemas.tables.outbox import CYCLES, OUTBOX
from .. import progress
from ..control.ledger import clocks, is_silent, serving_release
from ..lake.change import Change
from ..lake.files import DataFile, write_rows
from ..lake.run import Run
from ..lake.store import Snapshot
from ..models.registry import Release, serving_versions
from ..models.shard import Only, Shard, present_after, shards_of
from ..models.tasks import all_tasks, find_task, scorer_of
from ..spark import on_executor, run_tasks
from .record import MODE, Record, read_record
from .sending import hindrance, say_withheld

_SAMPLED_SHARDS = 16

Written = list[tuple[str, DataFile]]


@dataclass(frozen=True)
class _Cycle:
    """Of one site and task. It scores the times after `since`, up to and including `through`."""

    run: Run
    release: Release
    live: LiveSettings
    since: datetime
    through: datetime
    now: datetime
    sending: bool


def score_site(run: Run, site: str) -> None:
    """The caller holds the site's cycle lock. One task's failure stops no other."""
    snapshot, live, now = run.lake.snapshot(), run.settings.live[site], datetime.now(UTC)
    trained = [task for task in all_tasks(run.settings) if task in serving_versions(snapshot)]
    if live.tasks is None and not trained:
        raise LungcastError("No task is trained, so there is nothing to score. Run `lungcast train TASK` first.")
    if (through := _data_through(run, snapshot, site, now)) is None:
        raise LungcastError("The site has no events from before now. Check its folder and its time zone.")
    for task in trained if live.tasks is None else dict.fromkeys(live.tasks):
        try:
            _score_task(run, snapshot, site, task, through, now)
        except Exception as error:
            run.problems.append(f"{site}: scoring {task}: {describe(error)}")
    _note_delay(run, snapshot, site, through, now)


def _data_through(run: Run, snapshot: Snapshot, site: str, now: datetime) -> datetime | None:
    """The site's own clock, so that a feed which has stopped gets no further scores."""
    through = clocks(snapshot).get(site)
    if through is None or through <= now:
        return through

    # One event that is dated ahead must neither have hours scored before they are over, nor hide a silence.
    def latest_past() -> datetime | None:
        ahead = snapshot.scan(ENCOUNTERS, site=site).filter(present_after(now - timedelta(hours=LOOK_BACK_HOURS)))
        shards = ahead.select(pl.col("shard").unique()).collect()["shard"].to_list()
        known = pl.col("known_time")
        return snapshot.scan(EVENTS, site=site, shard=shards).select(known.filter(known <= now).max()).collect().item()

    return on_executor(run, f"{site}: find the latest event", latest_past)


def _note_delay(run: Run, snapshot: Snapshot, site: str, through: datetime, now: datetime) -> None:
    """A feed that moves on is no fault at a silent site, where old data may be replayed."""
    if now - through <= run.settings.live[site].stale:
        return
    own = run.lake.snapshot().scan(CYCLES, site=site).filter(run_id=run.run_id)
    stopped = _last_through(snapshot.scan(CYCLES, site=site)) == through
    words = f"{site}: the latest event is {(now - through) / timedelta(hours=1):,.1f} hours old"
    if stopped or not own.select(pl.col("silent").all()).collect().item():
        run.problems.append(f"{words}, so there are no current scores. Check the feed.")
    else:
        progress.say(f"{words}.")


def _score_task(run: Run, snapshot: Snapshot, site: str, task: str, through: datetime, now: datetime) -> None:
    find_task(task, run.settings)
    live, release = run.settings.live[site], serving_release(snapshot, task, site)
    sending = not is_silent(snapshot, run.settings, task, site)
    if sending and (why := hindrance(run.settings, site)):
        run.problems.append(f"{site}: {task} stays silent. {why}")
        sending = False
    cycle = _Cycle(run, release, live, _since(snapshot, site, task, live, through), through, now, sending)
    look_up = partial(read_record, run, snapshot, site, task, cycle.since, now)
    record = on_executor(run, f"{site}: read the record of {task}", look_up)
    shards = shards_of(snapshot, site=site, shard=record.shards)
    weigh = partial(_reliance, cycle, snapshot, site, record.shards)
    reliance = on_executor(run, f"{site}: find what {task} rests on", weigh) if sending and shards else {}
    results = run_tasks(run, f"{site}: score {task}", partial(_score_shard, cycle, record, reliance), shards)
    _commit(cycle, site, [pair for written, _ in results for pair in written])
    say_withheld(site, withheld := sum((counts for _, counts in results), Counter[str]()))
    if withheld[AHEAD]:
        run.problems.append(
            f"{site}: {task} is withheld for stays with times in the future. Check the site's time zone."
        )


def _reliance(cycle: _Cycle, snapshot: Snapshot, site: str, present: list[int]) -> dict[str, float]:
    """Older shards are sampled too, so that an input which no present stay has any more is still missed."""
    every = snapshot.files(EVENTS, site=site)["shard"].unique().sort()
    shards = sorted({*present, *every.gather_every(len(every) // _SAMPLED_SHARDS + 1)})
    sent = snapshot.scan(EVENTS, site=site, shard=shards).select("concept").unique().collect(engine="streaming")
    return scorer_of(cycle.release, cycle.run.settings).reliance(set(sent["concept"]))


def _since(snapshot: Snapshot, site: str, task: str, live: LiveSettings, through: datetime) -> datetime:
    """Back to the last cycle, and always a few hours, for a stay or an operation that was recorded late."""
    last = _last_through(snapshot.scan(CYCLES, site=site).filter(task=task)) or through
    earliest, latest = (through - timedelta(hours=hours) for hours in (live.catch_up_hours, LOOK_BACK_HOURS))
    return max(earliest, min(last, latest))


def _last_through(cycles: pl.LazyFrame) -> datetime | None:
    return cycles.select(pl.col("through").sort_by("time").last()).collect().item()


def _score_shard(
    cycle: _Cycle, record: Record, reliance: dict[str, float], shard: Shard
) -> tuple[Written, Counter[str]]:
    """The new files, and how many messages are withheld for each reason."""
    # Only tasks need the models' libraries.
    from ...pipelines.live.freshness import dated_ahead
    from ...pipelines.live.record import unscored, with_live_alarms, with_reasons
    from ...pipelines.tasks.models import task_of

    run, release = cycle.run, cycle.release
    scorer, due = scorer_of(release, run.settings), unscored(record.scored.read(), cycle.since, cycle.through)
    alive = ~pl.col("encounter_id").is_in(record.dead.read()["encounter_id"].implode())
    found = scorer.score(shard, Only(present_after(cycle.since) & alive, due))
    scores = found[PREDICTIONS.name].filter(model=release.serving)
    if scores.is_empty():
        return [], Counter()
    reasons = found.get(RELEVANCE.name, RELEVANCE.empty()).filter(model=release.serving)
    scores, reasons = (release.stamp(rows, run.run_id, mode=MODE) for rows in (scores, reasons))
    if cycle.sending:
        scores = with_reasons(scorer.with_freshness(scores, shard, reliance), reasons)
        ahead = dated_ahead(shard.scan(EVENTS), cycle.now).to_list()
        scores = addressed(scores, shard.scan(ENCOUNTERS).collect(), cycle.live, cycle.now, ahead)
    policy = task_of(release.model).alarms if ALERTS in scorer.tables else None
    scores = with_live_alarms(scores, policy, record.raised.read(), record.heard.read() if cycle.sending else None)
    tables = [(PREDICTIONS, scores), (ALERTS, scores.filter("alarm")), (RELEVANCE, reasons)]
    tables += [(OUTBOX, queued(scores, shard.snapshot.salt, cycle.now))] if cycle.sending else []
    written = [(table.name, file) for table, rows in tables for file in write_rows(run.lake, table, rows)]
    return written, withheld_for(scores) if cycle.sending else Counter()


def _commit(cycle: _Cycle, site: str, written: Written) -> None:
    run, release, change = cycle.run, cycle.release, Change(cycle.run, site)
    for name in dict(written):
        change.append(TABLES[name], [file for table, file in written if table == name])
    scores, alarms = (sum(file.rows for name, file in written if name == table.name) for table in (PREDICTIONS, ALERTS))
    row = {"site": site, "time": cycle.now, "through": cycle.through, "model": release.serving}
    row |= {"silent": not cycle.sending, "scores": scores, "alarms": alarms}
    change.append(CYCLES, release.stamp(pl.DataFrame([row]), run.run_id))
    change.commit()
    progress.say(f"{site}: {release.task} has {scores:,} new scores and {alarms:,} alarms{', silent' * row['silent']}.")
