"""Who is in the surgery study, and on which side."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from ...schemas.codes import has_code
from ...schemas.errors import LungcastError
from ...schemas.settings import Settings
from ...schemas.settings.study import StudySettings, SurgeryLabelSettings
from ..bins.deaths import STILL_IN_HOSPITAL
from ..evaluation.splits import named_sides
from ..evaluation.subgroups import HOSPITAL, PATIENT
from ..harmonise.versions import STANDS
from ..study.cohort import hold_out_test
from ..ventilation.episodes import INVASIVE
from .inputs import surgery_inputs
from .labels import operations

# The first and the last two are not the paper's.
EXCLUSIONS = {
    "no cardiac operation with a known end": pl.col("time").is_null(),
    "younger than 18": pl.col("age") < 18,
    "ARDS before surgery": pl.col("ards_before"),
    "no cardiopulmonary bypass recorded": ~pl.col("bypassed").fill_null(False),
    "ventilated before surgery": pl.col("ventilated_before"),
    "trauma, sepsis, aspiration, shock or respiratory failure before surgery": pl.col("ill_before"),
    "still in hospital": STILL_IN_HOSPITAL,
    "oxygenation not measured after surgery": pl.col("label").is_null(),
}
ELIGIBLE = ~pl.any_horizontal(rule.fill_null(False) for rule in EXCLUSIONS.values())

_ILLNESSES = ("trauma", "sepsis", "septic_shock", "aspiration", "shock", "respiratory_failure")
# Intubation for the anaesthetic is not ventilation before surgery.
_INDUCTION = timedelta(hours=2)


def operated_stays(
    stays: pl.DataFrame, events: pl.DataFrame, labelling: SurgeryLabelSettings, study: StudySettings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One site's encounters that had an operation, with what EXCLUSIONS asks about, and their inputs."""
    stays = stays.join(operations(stays, events, labelling), on="encounter_id", how="inner").sort("encounter_id")
    concept, time, start = pl.col("concept"), pl.col("time"), pl.col("start")
    coded_before = (concept == "diagnosis") & (time < start)
    facts = (
        events.filter(STANDS, concept.is_in(["diagnosis", "bypass_time", "oxygen_device", "procedure"]))
        .join(stays.select("encounter_id", "start"), on="encounter_id", how="inner")
        .group_by("encounter_id")
        .agg(
            ards_before=(coded_before & has_code("ards")).any(),
            ill_before=(coded_before & has_code(*_ILLNESSES)).any(),
            bypassed=((concept == "bypass_time") & (pl.col("value") > 0)).any(),
            ventilated_before=(INVASIVE & (time < start - _INDUCTION)).any(),
        )
    )
    described = stays.join(facts, on="encounter_id", how="left", maintain_order="left")
    return described, surgery_inputs(stays, events, labelling, study)


def assign_sides(
    cases: pl.DataFrame, settings: Settings, train: Sequence[str], validate: Sequence[str], test: Sequence[str]
) -> pl.DataFrame:
    """Add `split`. It is null for the training rows of a patient who is also at a held-out hospital.

    The paper calls its external centre the validation cohort, so `validate` names that. Without `test`, the training
    hospitals' patients are split 7:3.
    """
    hospitals = cases.select(HOSPITAL).unique().sort(HOSPITAL).rows()
    sides = named_sides({"train": train, "external": validate, "test": test}, hospitals)
    sides = sides or dict.fromkeys(_external_centre(cases, settings.evaluation.min_events), "external")
    table = [(*key, sides.get(key, "external" if train else "train")) for key in hospitals]
    cases = cases.join(pl.DataFrame(table, [*HOSPITAL, "split"], orient="row"), on=HOSPITAL, maintain_order="left")
    training = pl.col("split") == "train"
    cases = cases.with_columns(split=pl.when(~training | training.all().over(PATIENT)).then("split"))
    if cases.filter(training).is_empty():
        raise LungcastError("Every hospital is held out, so none is left to train on. Name fewer of them.")
    return cases if test else hold_out_test(cases, settings.study.test_share, settings.evaluation)


def _external_centre(cases: pl.DataFrame, min_events: int) -> list[tuple[str, str]]:
    """The second largest hospital, if it is large enough to judge by and the others can spare it."""
    rarer = pl.min_horizontal(pl.col("label").sum(), (1 - pl.col("label")).sum())
    sizes = cases.group_by(HOSPITAL).agg(pl.len(), rarer=rarer).sort(-pl.col("len").cast(pl.Int64), *HOSPITAL)
    if sizes.height < 2 or not min_events <= sizes["rarer"][1] <= sizes["rarer"].sum() - 5 * min_events:
        return []
    return sizes[1].select(HOSPITAL).rows()
