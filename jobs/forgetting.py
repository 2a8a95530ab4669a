"""Removing a patient from the lake for good. Only salted hashes of the ids stay, to keep the patient out."""

from collections.abc import Callable
from functools import partial

import polars as pl

from ..pipelines.sources.identifiers import keyed_hash, made_from
from ..schemas.contract import Table
from ..schemas.errors import LungcastError
from ..schemas.tables import TABLES, clinical, provenance
from ..schemas.tables.provenance import FORGOTTEN
from .lake.change import Change
from .lake.places import remove_folder
from .lake.run import Run
from .lake.store import Lake
from .load.erasure import has_patient, tombstones
from .load.loading import catch_up
from .load.site import locked_site
from .maintenance import maintain
from .spark import on_executor


def patient_digest(lake: Lake, site_name: str, patient_id: str) -> str:
    """What stands for the patient in a flow's parameters, which Prefect stores."""
    snapshot = lake.snapshot()
    with locked_site(Run(lake, lake.settings(), "forget", snapshot.versions), site_name) as site:
        key = site.pseudonym_key()
    return keyed_hash(snapshot.salt, keyed_hash(key, patient_id.strip()) if key else patient_id.strip())


def forget(run: Run, site_name: str, digest: str) -> None:
    """Each step can be repeated, so a run that was interrupted is finished by running it again."""
    _enter_patient(run, site_name, digest)
    catch_up(run, site_name, [])
    with locked_site(run, site_name) as site:
        linked = site.mapping.linked
    digests = set(run.lake.snapshot().read(FORGOTTEN, site=site_name).filter(kind="encounter_id")["digest"])
    is_gone = partial(_is_gone, digests, run.lake.snapshot().salt, linked)
    change = Change(run, site_name)
    change.include(on_executor(run, f"{site_name}: erase results", partial(_without_results, run, site_name, is_gone)))
    change.commit()
    remove_folder(run.lake.root / "tensors")
    maintain(run, keep_days=0)


def _enter_patient(run: Run, site_name: str, digest: str) -> None:
    with locked_site(run, site_name) as site:
        if site.snapshot.read(FORGOTTEN, site=site_name).filter(kind="patient_id", digest=digest).height:
            return
        if not has_patient(site, digest):
            raise LungcastError(f"{site_name} has no such patient. Give the patient_id as the site's files have it.")
        change = Change(run, site_name)
        change.append(FORGOTTEN, tombstones(site, "patient_id", {digest}))
        change.commit()


def _is_gone(digests: set[str], salt: str, linked: bool, encounter_id: str) -> bool:
    return any(keyed_hash(salt, text) in digests for text in [encounter_id, *made_from(encounter_id) * linked])


def _without_results(run: Run, site: str, is_gone: Callable[[str], bool]) -> Change:
    change = Change(run, site)
    for table in TABLES.values():
        if "encounter_id" in table.schema and table not in clinical.TABLES + provenance.TABLES:
            _stage_removal(run, change, table, site, is_gone)
    return change


def _stage_removal(run: Run, change: Change, table: Table, site: str, is_gone: Callable[[str], bool]) -> None:
    """Rewrite the partitions of a table of results that hold any of the encounters."""
    snapshot = run.lake.snapshot()
    ids = snapshot.scan(table).filter(site=site).select("encounter_id").unique().collect()["encounter_id"]
    gone = list(filter(is_gone, ids.drop_nulls()))
    theirs = ((pl.col("site") == site) & pl.col("encounter_id").is_in(gone)).fill_null(False)
    places = snapshot.scan(table).filter(theirs).select("site", *set(table.partitions) - {"site"}).unique().collect()
    for place in places.iter_rows(named=True):
        partition = {name: place[name] for name in table.partitions}
        change.replace(table, snapshot.scan(table, **partition).filter(~theirs).collect(), **partition)
