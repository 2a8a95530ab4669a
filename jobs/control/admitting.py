"""The procedure for a new site, and the curve of fine-tuning against the share of its data."""

from dataclasses import replace

import polars as pl

from ...pipelines.control.decisions import Finding, accept, against, counted, enough, months_of_data
from ...pipelines.control.dividing import by_arrival, for_tuning, share_of
from ...schemas.errors import LungcastError
from ...schemas.settings.control import MONTH
from ...schemas.tables.clinical import ENCOUNTERS
from ...schemas.tables.evaluation import NOT_ENOUGH_DATA
from ...schemas.tables.monitoring import TUNING_CURVES
from ..lake.change import Change
from ..models.registry import Release
from .adapting import stage_recalibrated, stage_tuned, tuned
from .evidence import Evidence, judged, with_scores
from .ledger import Ledger

SHARES = (0.0, 0.05, 0.1, 0.25, 0.5, 0.75, 1.0)


def admit(ledger: Ledger) -> None:
    evidence, plan, version = Evidence(ledger), ledger.plan, ledger.standing.version
    admitted = evidence.snapshot.scan(ENCOUNTERS, site=ledger.site).select("admit_time").collect().to_series()
    if (months := months_of_data(admitted, ledger.now)) < plan.new_site_months:
        found = Finding(NOT_ENOUGH_DATA, note=f"The site has {months} of the {plan.new_site_months} months it needs.")
        ledger.record("new_site", found, version, next_check=ledger.now + MONTH)
        return
    release = evidence.release(ledger.standing.serving)
    rows = recent(ledger, release)
    found, change = accept(judged(rows), plan, ledger.run.settings.evaluation), Change(ledger.run, ledger.site)
    if found.decision == "passed":
        own = stage_recalibrated(evidence, change, release, judged(rows)) if ledger.own_models else release
        _conclude(ledger, found, version, own, change)
    elif found.decision == "failed" and ledger.own_models:
        ledger.record("new_site", found, version)
        _fine_tune(ledger, release, rows)
    else:
        _conclude(ledger, found, version, release, change)


def recent(ledger: Ledger, release: Release) -> pl.DataFrame:
    """The release's scores for all the mature data that a decision may look at."""
    evidence = Evidence(ledger)
    end = evidence.mature_until
    return evidence.scored(release, end - max(ledger.plan.longest_months, ledger.plan.new_site_months) * MONTH, end)


def tuning_curve(ledger: Ledger) -> None:
    """Figure 4 of Lam et al., 2024: the last trained model, fine-tuned on ever more of the site. Nothing is kept."""
    if not ledger.own_models:
        raise LungcastError(f"{ledger.task} cannot be fine-tuned. Only the tasks that files define can.")
    evidence, settings, points = Evidence(ledger), ledger.run.settings.evaluation, []
    release = evidence.release(ledger.trained)
    earlier, tested = divided(ledger, recent(ledger, release))
    inputs = evidence.inputs(release, tested)
    for share in SHARES:
        rows, point = share_of(earlier, share, settings.seed), {"note": NOT_ENOUGH_DATA}
        sides = for_tuning(rows, settings)
        if enough(tested, settings) and (sides or not share):
            scores = with_scores(tuned(evidence, release, sides), inputs) if sides else tested
            point = accept(scores, ledger.plan, settings).figures
        size = {f"tuning_{name}": counted(rows)[name] for name in ("patients", "events")}
        points.append(counted(tested) | point | size | {"share": share})
    rows = release.stamp(pl.DataFrame(points), ledger.run.run_id, site=ledger.site)
    change = Change(ledger.run, ledger.site)
    change.replace(TUNING_CURVES, rows, task=ledger.task, site=ledger.site)
    change.commit()


def divided(ledger: Ledger, rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows to fine-tune on, and those to test on."""
    unseen = rows.filter(~pl.col("seen"))
    earlier, later = by_arrival(unseen, ledger.plan.new_site_test_share, ledger.run.settings.evaluation.seed)
    return earlier, judged(later)


def _fine_tune(ledger: Ledger, release: Release, rows: pl.DataFrame) -> None:
    evidence, settings, change = Evidence(ledger), ledger.run.settings.evaluation, Change(ledger.run, ledger.site)
    earlier, tested = divided(ledger, rows)
    if not (sides := for_tuning(earlier, settings)) or not enough(tested, settings):
        found = Finding(NOT_ENOUGH_DATA, counted(rows), "Too few events to fine-tune on some and test on the rest.")
        ledger.record("fine_tune", found, release.version, next_check=ledger.now + MONTH)
        return
    own = stage_tuned(evidence, change, release, sides)
    ledger.record("fine_tune", Finding("candidate", counted(earlier)), own.version, change)
    found = against(with_scores(own, evidence.inputs(own, tested)), tested, ledger.plan, settings)
    found = replace(found, note="After fine-tuning, on the latest patients.")
    _conclude(ledger, found, own.version, own, Change(ledger.run, ledger.site))


def _conclude(ledger: Ledger, found: Finding, version: int, own: Release, change: Change) -> None:
    # A site that could try every month on much the same data would pass by luck in the end.
    months = max(ledger.plan.new_site_months, 1) if found.decision == "failed" else 1
    changes = {"next_check": ledger.now + months * MONTH}
    if found.decision == "passed":
        changes |= {"passed": True, "version": own.version, "check_from": Evidence(ledger).mature_until}
    ledger.record("new_site", found, version, change, **changes)
