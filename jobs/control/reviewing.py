"""The plan at a site that has passed: trials, the monthly check, fine-tuning, and drift."""

from dataclasses import replace

import polars as pl

from ...pipelines.control import decisions
from ...pipelines.control.decisions import Finding, check_start, counted, next_check_from
from ...pipelines.control.dividing import for_tuning, one_each
from ...pipelines.control.drift import drift
from ...pipelines.control.standing import NO_CANDIDATE
from ...schemas.settings.control import DAY, MONTH
from ...schemas.tables.evaluation import NOT_ENOUGH_DATA
from ..lake.change import Change
from ..models.registry import Release
from .adapting import stage_recalibrated, stage_tuned
from .evidence import Evidence, judged, serving_model
from .ledger import Ledger


def offer(ledger: Ledger) -> None:
    """Put a new training on trial. It may have learnt from other sites up to now."""
    version, model = ledger.trained
    candidate = {"candidate_version": version, "candidate_model": model, "trial_from": ledger.now}
    ledger.record("offer", Finding("candidate"), version, trained_version=version, **candidate)


def hold_trial(ledger: Ledger) -> None:
    evidence, standing = Evidence(ledger), ledger.standing
    end = evidence.mature_until
    if not standing.candidate or not standing.trial_from:
        return
    if standing.trial_from > ledger.now:
        found = Finding("refused", note="The site's clock has gone back to before the trial.")
        ledger.record("trial", found, standing.candidate[0], **NO_CANDIDATE)
    if end - standing.trial_from < MONTH:
        return
    start, candidate = check_start(standing.trial_from, end, ledger.plan), evidence.release(standing.candidate)
    new, old = (judged(evidence.scored(one, start, end)) for one in (candidate, evidence.release(standing.serving)))
    new = new.join(old, on=["encounter_id", "time"], how="semi")
    found = decisions.trial(new, old, (end - standing.trial_from) / MONTH, ledger.plan, ledger.run.settings.evaluation)
    if found.decision == "promoted":
        promote(ledger, "trial", found, candidate, new)
    else:
        ledger.record("trial", found, candidate.version, **(NO_CANDIDATE if found.decision == "refused" else {}))


def is_own(release: Release, site: str) -> bool:
    return serving_model(release).settings.get("site") == site


def promote(ledger: Ledger, step: str, found: Finding, candidate: Release, rows: pl.DataFrame) -> None:
    """A model that was trained for all sites first gets this one's calibration and threshold, from its scored rows."""
    evidence, change, own = Evidence(ledger), Change(ledger.run, ledger.site), candidate
    if not is_own(candidate, ledger.site):
        own = stage_recalibrated(evidence, change, candidate, rows)
    serving = {"version": own.version, "model": own.serving, "check_from": evidence.mature_until}
    ledger.record(step, found, candidate.version, change, **serving, **NO_CANDIDATE)


def check(ledger: Ledger) -> None:
    evidence, standing = Evidence(ledger), ledger.standing
    end, release = evidence.mature_until, evidence.release(standing.serving)
    start = check_start(standing.check_from, end, ledger.plan)
    rows = judged(evidence.scored(release, start, end))
    found = decisions.check(rows, ledger.plan, ledger.run.settings.evaluation)
    done = {"check_from": next_check_from(found, start, end), "next_check": ledger.now + MONTH}
    tuning = found.decision == "failed" and ledger.own_models and not standing.candidate
    # Until the fine-tuning is recorded too, the check stays due, so a run that dies between them loses nothing.
    ledger.record("check", found, release.version, **({} if tuning else done))
    if found.decision == "failed":
        shown = "{auroc:.3f} ({low:.3f}-{high:.3f})".format(**found.figures)
        ledger.run.problems.append(
            f"{ledger.site}: the AUROC of {ledger.task} is {shown}, under the floor of {ledger.plan.min_auroc:g}. "
            + ("See `lungcast monitor`." if ledger.own_models else f"Run `lungcast train {ledger.task}`.")
        )
    if tuning:
        _fine_tune(ledger, release, done)


def watch_inputs(ledger: Ledger) -> None:
    """This waits for no label, so it covers the month up to now."""
    evidence, seed = Evidence(ledger), ledger.run.settings.evaluation.seed
    release = evidence.release(ledger.standing.serving)
    moments = evidence.moments(release, ledger.now - MONTH, ledger.now)
    rows = evidence.inputs(release, one_each(moments, seed))
    found = drift(serving_model(release).settings["profile"], rows.inputs, rows.columns, ledger.plan)
    period = {"start_time": moments["time"].min(), "end_time": moments["time"].max()}
    found = replace(found, figures=found.figures | period)
    ledger.record("drift", found, release.version, next_drift=ledger.now + ledger.plan.drift_days * DAY)


def _fine_tune(ledger: Ledger, release: Release, done: dict) -> None:
    evidence, change = Evidence(ledger), Change(ledger.run, ledger.site)
    end = evidence.mature_until
    # Older months dilute a shift, so they are added only where the recent ones hold too few events.
    for months in (ledger.plan.tuning_months, ledger.plan.longest_months):
        rows = evidence.scored(release, end - months * MONTH, end)
        if sides := for_tuning(rows, ledger.run.settings.evaluation):
            break
    else:
        found = Finding(NOT_ENOUGH_DATA, counted(rows), "Too few events to learn from some and validate on the rest.")
        ledger.record("fine_tune", found, release.version, **done | {"check_from": ledger.standing.check_from})
        return
    own = stage_tuned(evidence, change, release, sides)
    candidate = {"candidate_version": own.version, "candidate_model": own.serving, "trial_from": end}
    ledger.record("fine_tune", Finding("candidate", counted(rows)), own.version, change, **done, **candidate)
