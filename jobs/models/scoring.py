"""Keeping retrospective predictions, and the results that follow from them, in step with the data."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import polars as pl

from ...schemas.errors import describe
from ...schemas.tables import TABLES
from ...schemas.tables.models import PREDICTIONS, SCORED_SHARDS
from ..lake.change import Change
from ..lake.files import DataFile, write_batches
from ..lake.run import Run
from ..lake.store import Lake, Snapshot, scan_files
from ..spark import run_tasks
from .registry import Release, load_release, serving_version, serving_versions, site_versions
from .results import Results
from .shards import Shard, labelled_shards
from .tasks import Scored, Scorer, find_task

MODE = "retrospective"

Written = dict[str, list[DataFile]]


def score_changes(run: Run) -> None:
    """Score what has changed, for every task with a serving model. One task's failure stops no other."""
    # A study's rows come from a file, so nothing in the lake can change them.
    for task in [name for name in serving_versions(run.lake.snapshot()) if name.split("_")[0] != "study"]:
        try:
            score_task(run, task)
        except Exception as error:
            run.problems.append(f"Scoring {task}: {describe(error)}")


def score_task(run: Run, name: str) -> int:
    """Score the shards that have changed since they were last scored, and return how many there were.

    The last trained version scores every site, and a site's own version scores that site as well.
    """
    task = find_task(name, run.settings)
    with run.lake.lock(f"score-{name}"):
        snapshot = run.lake.snapshot()
        version, shards = serving_version(snapshot, name), labelled_shards(snapshot, task.bins)
        scored = snapshot.read(SCORED_SHARDS, task=name)
        if changed := _changed(scored.filter(version=version), shards):
            release, change = load_release(snapshot, name, version), Change(run)
            scorer, results = task.scorer(run, snapshot, release), Results(release, run.run_id)
            scorer.report(run, results, _rescore(run, change, snapshot, release, scorer, shards, changed))
            results.stage(change)
            change.commit()
        for site, served in site_versions(snapshot, name).items() if name in run.settings.tasks else ():
            own = [shard for shard in shards if shard.site == site]
            if stale := _changed(scored.filter(version=served[0]), own):
                release, change = load_release(snapshot, name, *served), Change(run)
                _rescore(run, change, snapshot, release, task.scorer(run, snapshot, release), own, stale)
                change.commit()
                changed |= stale
        return len(changed)


def _changed(scored: pl.DataFrame, shards: Sequence[Shard]) -> set[tuple[str, int]]:
    was = set(scored.select("site", "shard", "fingerprint").iter_rows())
    return {key[:2] for key in was ^ {(shard.site, shard.number, shard.fingerprint) for shard in shards}}


def score_all(run: Run, change: Change, release: Release, scorer: Scorer, shards: Sequence[Shard]) -> pl.DataFrame:
    """Add a new release's predictions to the change, and return them."""
    files = _score(run, release, scorer, shards)
    for name in files:
        change.append(TABLES[name], files[name])
    _note_scored(run, change, release, shards)
    return _read(run.lake, files[PREDICTIONS.name], [])


def _rescore(
    run: Run,
    change: Change,
    snapshot: Snapshot,
    release: Release,
    scorer: Scorer,
    shards: Sequence[Shard],
    changed: set[tuple[str, int]],
) -> pl.DataFrame:
    where = {"task": release.task, "version": release.version, "mode": MODE}
    files = _score(run, release, scorer, [shard for shard in shards if (shard.site, shard.number) in changed])
    for name, site in product(files, sorted({site for site, _ in changed})):
        own = [file for file in files[name] if file.partition["site"] == site]
        change.replace(TABLES[name], own, **where, site=site, shard=[number for s, number in changed if s == site])
    _note_scored(run, change, release, shards)
    earlier = snapshot.files(PREDICTIONS, **where).select("site", "shard", "path").iter_rows()
    kept = [path for site, number, path in earlier if (site, number) not in changed]
    return _read(run.lake, files[PREDICTIONS.name], kept)


def _score(run: Run, release: Release, scorer: Scorer, shards: Sequence[Shard]) -> Written:
    work = [(shard, scorer.predict(shard)) for shard in shards]
    written = run_tasks(run, f"Scoring {release.task}", partial(_write, run.lake, run.run_id, release), work)
    names = sorted({PREDICTIONS.name}.union(*written))
    return {name: [file for files in written for file in files.get(name, [])] for name in names}


def _write(lake: Lake, run_id: str, release: Release, work: tuple[Shard, Callable[[Release], Scored]]) -> Written:
    shard, predict = work
    found, place = predict(release), {"mode": MODE, "site": shard.site, "shard": shard.number}
    tables = [(PREDICTIONS, found)] if isinstance(found, pl.DataFrame) else found
    return {table.name: write_batches(lake, table, [release.stamp(rows, run_id, **place)]) for table, rows in tables}


def _note_scored(run: Run, change: Change, release: Release, shards: Sequence[Shard]) -> None:
    rows = [{"site": shard.site, "shard": shard.number, "fingerprint": shard.fingerprint} for shard in shards]
    noted = SCORED_SHARDS.conform(release.stamp(pl.DataFrame(rows), run.run_id))
    own = (pl.col("task") == release.task) & (pl.col("version") == release.version)
    change.update(SCORED_SHARDS, lambda earlier: pl.concat([earlier.filter(~own), noted]))


def _read(lake: Lake, files: Sequence[DataFile], kept: list[str]) -> pl.DataFrame:
    paths = [str(lake.table_path(PREDICTIONS.name) / file.path) for file in files]
    columns = ["model", "split", "site", "encounter_id", "time", "target", "score", "indeterminate"]
    return scan_files(PREDICTIONS, paths + kept).select(columns).collect()
