"""What earlier cycles have said about a site's present stays, whichever version of the task said it."""

from dataclasses import dataclass
from datetime import datetime

import polars as pl

from ...pipelines.live.outbox import heard_alarms
from ...pipelines.live.stays import dead, last_times, under_each_id
from ...schemas.contract import Table
from ...schemas.tables.alerts import ALERTS
from ...schemas.tables.clinical import ENCOUNTERS
from ...schemas.tables.models import PREDICTIONS
from ...schemas.tables.outbox import OUTBOX
from ..lake.held import Held
from ..lake.run import Run
from ..lake.store import Snapshot
from ..models.shard import present_after

MODE = "live"


@dataclass(frozen=True)
class Record:
    """The stays' shards, and for each stay the `time` of its last score, alarm, and alarm that was not in vain.

    The stays of patients who have died are listed in `dead`.
    """

    shards: list[int]
    scored: Held
    raised: Held
    heard: Held
    dead: Held


def read_record(run: Run, snapshot: Snapshot, site: str, task: str, since: datetime, now: datetime) -> Record:
    """Of the stays that were present after `since`. An earlier score than that is as good as none."""
    stays = under_each_id(snapshot.read(ENCOUNTERS, site=site).with_columns(dead=dead(now))).filter(
        present_after(since)
    )

    def last(rows: pl.LazyFrame) -> Held:
        return Held.of(run.scratch, last_times(rows, stays))

    # Rows stay in the shard that they were written to, though their patient may move to another.
    def said(table: Table) -> pl.LazyFrame:
        return snapshot.scan(table, task=task, mode=MODE, site=site)

    scored, raised = last(said(PREDICTIONS).filter(pl.col("time") > since)), last(said(ALERTS))
    outbox = snapshot.scan(OUTBOX, site=site, month=_months(raised.read()["time"])).filter(task=task)
    heard = last(heard_alarms(outbox, run.settings.live[site], now))
    died = Held.of(run.scratch, stays.filter("dead").select("encounter_id"))
    return Record(stays.filter(~pl.col("dead"))["shard"].unique().to_list(), scored, raised, heard, died)


def _months(times: pl.Series) -> list[str]:
    """Those of the times, and the one before each, which may hold the last alarm that was heard."""
    return pl.concat([times, times.dt.offset_by("-1mo")]).dt.strftime("%Y-%m").unique().to_list()
