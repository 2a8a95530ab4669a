"""Finding the encounters that a site's newest retractions touch, though those name none."""

from functools import partial
from pathlib import Path

import polars as pl

from ...pipelines.harmonise.retractions import RETRACTIONS, is_among
from ...schemas.tables.provenance import ENCOUNTER_FILES
from ..lake.held import Held
from ..lake.interim import scan_interim
from ..spark import on_executor, run_tasks
from .encounters import resolve
from .site import Site


def touched_by_retractions(site: Site) -> list[Held]:
    """The ids that must go stale, as `encounter_id`."""
    if not site.mapping.retractions:
        return []
    new, touched = on_executor(site.run, f"{site.name}: retractions", partial(_changes, site))
    parts = [site.store.harmonised(part, f.recipe) for f in site.files.values() for part in f.named("events")]
    task = partial(_holding, site.run.scratch, new)
    return [touched, *run_tasks(site.run, f"{site.name}: find retracted events", task, parts if new.height else [])]


def _changes(site: Site) -> tuple[Held, Held]:
    """The event ids that are newly retracted. If a retraction has gone, nothing says whose it was, so all go stale."""
    index, now = site.snapshot.scan(ENCOUNTER_FILES, site=site.name), resolve(site).retractions
    before = index.filter(pl.col("accepted") > 0, encounter_id=RETRACTIONS).collect()["part"]
    gone = not before.is_in(now["part"].implode()).all()
    new = now.filter(~pl.col("part").is_in(before.implode())).select("event_id").drop_nulls()
    touched = index.filter(gone).select("encounter_id").unique().collect(engine="streaming")
    return Held.of(site.run.scratch, new), Held.of(site.run.scratch, touched)


def _holding(scratch: Path, retracted: Held, part: Path) -> Held:
    rows = scan_interim(part).filter(is_among(retracted.read()["event_id"]))
    return Held.of(scratch, rows.select("encounter_id").unique().collect())
