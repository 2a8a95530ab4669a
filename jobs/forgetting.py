"""Removing a patient from the lake for good. Only salted hashes of the ids stay, to keep the patient out."""

from collections.abc import Callable
from functools import partial

import polars as pl

from ..pipelines.sources.identifiers import keyed_hash, made_from
from ..schemas.contract import Table
from ..schemas.errors import LungcastError
from ..schemas.tables import TABLES, clinical, provenance
from ..schemas.tables.models import PREDICTIONS
from ..schemas.tables.provenance import FORGOTTEN
from . import progress
from .lake.change import Change
from .lake.places import remove_folder
from .lake.run import Run
from .lake.store import Lake
from .load.admit import admit
from .load.downloads import clear_downloads
from .load.erasure import forgotten_at, has_patient, merged_with, tombstones
from .load.loading import catch_up
from .load.site import locked_site
from .load.subjects import ROW, numbered_rows, rows_with
from .maintenance import maintain
from .spark import on_executor

_RESULTS = [t for t in TABLES.values() if "encounter_id" in t.schema and t not in clinical.TABLES + provenance.TABLES]


def patient_digest(lake: Lake, site_name: str, patient_id: str) -> str:
    """What stands for the patient in a flow's parameters, which Prefect stores."""
    snapshot, key = lake.snapshot(), None
    if not _is_study(lake, site_name):
        with locked_site(Run(lake, lake.settings(), "forget", snapshot.versions), site_name) as site:
            key = site.pseudonym_key()
    return keyed_hash(snapshot.salt, keyed_hash(key, patient_id.strip()) if key else patient_id.strip())


def forget(run: Run, site_name: str, digest: str) -> None:
    """Each step can be repeated, so a run that was interrupted is finished by running it again."""
    if _is_study(run.lake, site_name):
        _forget_in_study(run, site_name, digest)
    else:
        _forget_at_site(run, site_name, digest)
    remove_folder(run.lake.root / "tensors")
    maintain(run, keep_days=0)


def _is_study(lake: Lake, name: str) -> bool:
    return name not in lake.settings().sites and not lake.snapshot().files(PREDICTIONS, site=name).is_empty()


def _forget_at_site(run: Run, site_name: str, digest: str) -> None:
    _enter_patient(run, site_name, digest)
    with locked_site(run, site_name) as site:
        # All parts are searched, also those that an earlier release has cleared less well.
        for file in site.files.values():
            file.erasures = 0
        admit(site)
    with locked_site(run, site_name) as site:
        if site_name in run.settings.fhir:
            clear_downloads(site, all_of_them=True)
            admit(site)
        gone, linked = forgotten_at(site), site.mapping.linked
    catch_up(run, site_name, [])
    is_gone = partial(_is_gone, gone.encounters, gone.salt, linked)
    on_executor(run, f"{site_name}: erase results", partial(_without_results, run, site_name, is_gone)).commit()
    change, doubtful = on_executor(run, "erase from studies", partial(_without_namesakes, run, gone.everyone))
    change.commit()
    for study in doubtful:
        progress.say(
            f"The study {study} has an id like a forgotten one, but too short to be sure that it is the same patient. "
            f"If it is, run `lungcast forget {study}` with that id."
        )


def _enter_patient(run: Run, site_name: str, digest: str) -> None:
    with locked_site(run, site_name) as site:
        before = forgotten_at(site).patients
        merged = on_executor(run, f"{site_name}: find the patient", partial(merged_with, site, digest))
        if not merged and digest not in before and not has_patient(site, digest):
            raise LungcastError(
                f"{site_name} has no such patient. Give the patient_id as the site's files have it. For a study's "
                "patient, give the study's name in place of the site."
            )
        change = Change(run, site_name)
        change.append(FORGOTTEN, tombstones(run, site_name, "patient_id", {digest, *merged} - before))
        change.commit()


def _forget_in_study(run: Run, study: str, digest: str) -> None:
    change, found = on_executor(run, f"{study}: erase results", partial(_without_subject, run, study, digest))
    known = run.lake.snapshot().read(FORGOTTEN, site=study).filter(digest=digest).height
    if not found and not known:
        raise LungcastError(
            f"The study {study} has no such patient. Give an id from the patient's rows, or the row's number under the "
            'header, as "row 12" or "row 12 of version 1".'
        )
    change.append(FORGOTTEN, tombstones(run, study, "patient_id", set() if known else {digest}))
    change.commit()


def _without_subject(run: Run, study: str, digest: str) -> tuple[Change, bool]:
    snapshot = run.lake.snapshot()
    # An external table may number its own patients, so a short id means the table that was named.
    rows = rows_with(snapshot, {digest}).filter(
        (pl.col("site") == study) | ((pl.col("task") == study) & pl.col("telling"))
    )
    rows = pl.concat([rows.select(ROW), numbered_rows(snapshot, study, digest)])
    return _without_rows(run, rows), not rows.is_empty()


def _without_namesakes(run: Run, digests: frozenset[str]) -> tuple[Change, list[str]]:
    """Studies without the rows that have a site's forgotten ids, and the studies where that may be chance."""
    rows = rows_with(run.lake.snapshot(), set(digests))
    return _without_rows(run, rows.filter("telling")), sorted(set(rows.filter(~pl.col("telling"))["site"]))


def _without_rows(run: Run, rows: pl.DataFrame) -> Change:
    change = Change(run)
    theirs = pl.struct(ROW).is_in(rows.select(pl.struct(ROW)).to_series().implode())
    for table in _RESULTS:
        if rows.height and "run_id" in table.schema:
            _stage_removal(run, change, table, theirs)
    return change


def _is_gone(digests: frozenset[str], salt: str, linked: bool, encounter_id: str) -> bool:
    return any(keyed_hash(salt, text) in digests for text in [encounter_id, *made_from(encounter_id) * linked])


def _without_results(run: Run, site: str, is_gone: Callable[[str], bool]) -> Change:
    change, here = Change(run, site), pl.col("site") == site
    for table in _RESULTS:
        ids = run.lake.snapshot().scan(table).filter(here).select("encounter_id").unique().collect()["encounter_id"]
        gone = list(filter(is_gone, ids.drop_nulls()))
        _stage_removal(run, change, table, (here & pl.col("encounter_id").is_in(gone)).fill_null(False))
    return change


def _stage_removal(run: Run, change: Change, table: Table, theirs: pl.Expr) -> None:
    """Rewrite the partitions of a table of results that hold any such rows."""
    snapshot = run.lake.snapshot()
    places = snapshot.scan(table).filter(theirs).select(table.partitions).unique().collect()
    for place in places.iter_rows(named=True):
        partition = {name: place[name] for name in table.partitions}
        change.replace(table, snapshot.scan(table, **partition).filter(~theirs).collect(), **partition)
