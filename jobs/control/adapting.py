"""Making a site's own version of a model. It joins the registry, and serves nowhere until a decision says so."""

from dataclasses import replace

import polars as pl

from ...pipelines.control.dividing import one_each
from ...pipelines.control.drift import profile
from ...pipelines.tasks.cohort import ENCOUNTER, MOMENT, thinned
from ...pipelines.tasks.models import task_of
from ...pipelines.tasks.release import fine_tune, recalibrated
from ...pipelines.training.model import Model
from ...schemas.tables.models import ENCOUNTER_SPLITS
from .. import progress
from ..lake.change import Change
from ..models.registry import Release, next_version, register
from .evidence import Evidence, serving_model

Sides = tuple[pl.DataFrame, pl.DataFrame]


def tuned(evidence: Evidence, parent: Release, sides: Sides) -> Release:
    """The parent after learning from the first side. It has no version of its own until it is staged."""
    train, validation = sides
    train = thinned(train.sort(MOMENT), task_of(parent.models[0]))
    rows = evidence.inputs(parent, train), evidence.inputs(parent, validation)
    with progress.step(f"{evidence.site}: fine-tuning {parent.task}"):
        return replace(parent, models=fine_tune(parent.models, *rows, evidence.run.settings.evaluation))


def stage_tuned(evidence: Evidence, change: Change, parent: Release, sides: Sides) -> Release:
    learnt = [
        side.select(*ENCOUNTER, split=pl.lit(name)) for side, name in zip(sides, ("train", "validation"), strict=True)
    ]
    return _stage(evidence, change, tuned(evidence, parent, sides), pl.concat(sides), learnt)


def stage_recalibrated(evidence: Evidence, change: Change, parent: Release, rows: pl.DataFrame) -> Release:
    """The parent's weights, with the calibration and threshold that the site's scored rows give."""
    odds, unsure = rows["odds"].to_numpy(), rows["indeterminate"].fill_null(False).to_numpy()
    model = recalibrated(serving_model(parent), rows, odds, unsure, evidence.run.settings.evaluation)
    return _stage(evidence, change, _with_serving(parent, model), rows, [])


def _stage(
    evidence: Evidence, change: Change, release: Release, rows: pl.DataFrame, learnt: list[pl.DataFrame]
) -> Release:
    """`release` still has its parent's version. Drift will be measured from `rows`."""
    run, snapshot, parent = evidence.run, evidence.snapshot, release.version
    sample, model = evidence.inputs(release, one_each(rows, run.settings.evaluation.seed)), serving_model(release)
    read = {name for one in release.models for name in one.settings.get("columns", ())}
    usual = {name: bins for name, bins in profile(sample.inputs, sample.columns).items() if name in read}
    own = {"site": evidence.site, "parent_version": parent, "profile": usual}
    release = _with_serving(release, replace(model, settings=model.settings | own))
    release = replace(release, version=next_version(snapshot, release.task))

    splits = pl.concat([*learnt, evidence.learnt(parent).select(*ENCOUNTER, "split")]).unique(ENCOUNTER, keep="first")
    change.append(ENCOUNTER_SPLITS, release.stamp(splits, run.run_id))
    sides = {side: [evidence.site] for side in ["train"] * bool(learnt) + ["validation"]}
    register(run, change, release, [(one, sides) for one in release.models], snapshot, takes_over=False)
    return release


def _with_serving(release: Release, model: Model) -> Release:
    return replace(release, models=[model if one.name == model.name else one for one in release.models])
