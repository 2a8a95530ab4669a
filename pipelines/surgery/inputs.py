"""One row of inputs for each operation, from what was known before its end."""

from collections.abc import Collection
from datetime import timedelta

import polars as pl

from ...schemas.codes import has_code
from ...schemas.concepts import MEASUREMENTS, unit_key
from ...schemas.settings.study import StudySettings, SurgeryLabelSettings
from ..scores.organs import VASOACTIVE
from ..study.comparing import score_columns
from ..tasks.events import USABLE, says
from .labels import names_operation
from .oxygenation import readings

PAPER_FEATURES = [
    *("copd", "albumin", "lvef", "lvedd", "wbc", "neutrophil_lymphocyte_ratio"),
    *("bypass_time", "clamp_time", "transfusion", "cvp_t4", "theatre_urine"),
]
ORGAN_SCORES, RISK_SCORES = ["lods", "sofa", "mods"], ["lips", "slip"]

_BEFORE = [name for name in (*MEASUREMENTS, "lvef", "lvedd") if name not in ("urine", "peep")]
_CHRONIC = ("copd", "diabetes", "hypertension", "heart_failure", "atrial_fibrillation", "kidney_disease", "stroke")
_CONDITIONS = [*_CHRONIC, "tobacco", "alcohol_abuse", "reflux", "pneumonia", "aspiration", "shock", "sepsis"]
_COMPONENTS = {"red cells": r"red|\bp?rbc|packed", "plasma": r"plasma|\bffp\b", "platelets": r"platelet|\bplt\b"}
_RATES = {unit_key(unit) for unit in ("ug/kg/min", "mcg/kg/min")}
_EXTREMES = {"map": "low", "spo2": "low", "temperature": "low", "heart_rate": "high", "lactate": "high"}
_DURING = [*(f"theatre_{name}_{side}" for name, side in _EXTREMES.items()), "operation", "operation_minutes"]
CANDIDATES = list(dict.fromkeys([*PAPER_FEATURES, "age", "sex", "bmi", *_CONDITIONS, *_BEFORE, *_DURING]))
# The concepts behind the inputs that are not simply a concept's last value before the operation.
_DERIVED = {"bmi": ["weight", "height"], "neutrophil_lymphocyte_ratio": ["neutrophils_pct", "lymphocytes_pct"]}
_FROM_THEATRE = {f"theatre_{name}_{side}": name for name, side in _EXTREMES.items()}
_FROM_THEATRE |= {"bypass_time": "bypass_time", "clamp_time": "clamp_time", "cvp_t4": "cvp", "theatre_urine": "urine"}

_CONCEPT, _VALUE, _TIME = (pl.col(name) for name in ("concept", "value", "time"))
_IN_THEATRE = pl.col("start") <= _TIME


def surgery_inputs(
    stays: pl.DataFrame, events: pl.DataFrame, labelling: SurgeryLabelSettings, study: StudySettings
) -> pl.DataFrame:
    """CANDIDATES and every score, for `stays` in their order. Those have encounter_id, age, sex, start and end."""
    end = pl.col("end")
    visible = (pl.col("known_time") < end) & (pl.col("superseded_time") >= end).fill_null(True)
    known = events.join(stays.select("encounter_id", "start", "end"), on="encounter_id", how="inner")
    known = known.filter(visible, USABLE).sort("time", "known_time", "value")

    def per_stay(rows: pl.DataFrame, **columns: pl.Expr) -> pl.DataFrame:
        found = rows.group_by("encounter_id").agg(**columns)
        return stays.select("encounter_id").join(found, on="encounter_id", how="left", maintain_order="left")[:, 1:]

    rows = per_stay(known, **_before(), **_during(labelling)).hstack(stays.select("age", "sex"))
    rows = rows.with_columns(
        pl.col(_CONDITIONS).fill_null(False).cast(pl.Float64),
        pl.col("transfusion").fill_null("none"),
        clamp_time=pl.when((pl.col("clamp_time") <= pl.col("bypass_time")).fill_null(True)).then("clamp_time"),
        bmi=pl.col("weight") / (pl.col("height") / 100) ** 2,
        neutrophil_lymphocyte_ratio=pl.when(pl.col("lymphocytes_pct") > 0).then(
            pl.col("neutrophils_pct") / pl.col("lymphocytes_pct")
        ),
        operation_minutes=(stays["end"] - stays["start"]).dt.total_minutes().cast(pl.Float64),
        cardiac_surgery=True,
    )
    last_day = end - timedelta(hours=24)
    gases = readings(known, "berlin").join(stays, on="encounter_id").filter(last_day <= _TIME)
    gases = gases.sort("ratio", "ventilated", descending=[False, True])
    worst = per_stay(known.filter(last_day <= pl.max_horizontal("time", "end_time")), **_worst(known))
    worst = worst.hstack(per_stay(gases, pf_ratio=pl.col("ratio").first(), ventilated=pl.col("ventilated").first()))
    scores = score_columns(worst, ORGAN_SCORES, study) + score_columns(rows, [*RISK_SCORES, *study.points], study)
    return rows.select(CANDIDATES).hstack(scores)


def concepts_behind(features: Collection[str]) -> tuple[list[str], list[str]]:
    """The measurements that these inputs take from before the operation, and from during it."""
    before = [name for feature in features for name in _DERIVED.get(feature, [feature]) if name in _BEFORE]
    return before, [_FROM_THEATRE[feature] for feature in features if feature in _FROM_THEATRE]


def events_behind(features: Collection[str], events: pl.DataFrame, operated: pl.DataFrame) -> pl.DataFrame:
    """The measurements that these inputs may take, given the `start` of each encounter's operation."""
    before, during = concepts_behind(features)
    timed = events.join(operated.select("encounter_id", "start"), on="encounter_id", how="inner")
    return timed.filter(pl.when(_IN_THEATRE).then(_CONCEPT.is_in(during)).otherwise(_CONCEPT.is_in(before)))


def _of(concept: str, *conditions: pl.Expr) -> pl.Expr:
    return _VALUE.filter(_CONCEPT.eq(concept), _VALUE.is_not_null(), *conditions)


def _before() -> dict[str, pl.Expr]:
    conditions = {name: ((_CONCEPT == "diagnosis") & has_code(name)).any() for name in _CONDITIONS}
    return conditions | {name: _of(name, ~_IN_THEATRE).last() for name in _BEFORE}


def _during(labelling: SurgeryLabelSettings) -> dict[str, pl.Expr]:
    def any_of(rows: pl.Expr, pattern: str) -> pl.Expr:
        return (rows & _IN_THEATRE & says(pattern)).any()

    blood, operation = _CONCEPT == "transfusion", names_operation(labelling)
    given = {name: any_of(blood, pattern) for name, pattern in _COMPONENTS.items()}
    several = pl.when(pl.sum_horizontal(given.values()) > 1).then(pl.lit("several"))
    one = (pl.when(was).then(pl.lit(name)) for name, was in (given | {"other": any_of(blood, "")}).items())
    graft = any_of(operation, r"cabg|coronary|^36|^021")
    valve = any_of(operation, r"valv|\b[amt]vr\b|annulo|^35|^02[qru]")
    replaced = any_of(operation, r"replace|\b[amt]vr\b|^35\.?2|^02r")
    kinds = {"cabg and valve": graft & valve, "cabg": graft, "valve": valve}
    off_bypass = _TIME.filter(_CONCEPT == "bypass_time", _IN_THEATRE).max()
    urine = _of("urine", _IN_THEATRE)
    return {
        "bypass_time": _of("bypass_time", _IN_THEATRE).last(),
        "clamp_time": _of("clamp_time", _IN_THEATRE).last(),
        "transfusion": pl.coalesce(several, *one),
        # The paper does not define T4. Its example alert suggests the last value before leaving bypass.
        "cvp_t4": _of("cvp", _IN_THEATRE, (off_bypass >= _TIME).fill_null(True)).last(),
        "theatre_urine": pl.when(urine.len() > 0).then(urine.sum()),
        "operation": pl.coalesce(pl.when(was).then(pl.lit(name)) for name, was in kinds.items()),
        "high_risk_cardiac": pl.when(graft | valve).then(graft | replaced),
    } | {f"theatre_{name}_{side}": _extreme(_of(name, _IN_THEATRE), side) for name, side in _EXTREMES.items()}


def _extreme(values: pl.Expr, side: str) -> pl.Expr:
    return values.min() if side == "low" else values.max()


def _worst(events: pl.DataFrame) -> dict[str, pl.Expr]:
    """The items of the scores of organ failure, but for those of the blood gas."""
    items = {name: _of(name).min() for name in ("platelets", "map", "gcs")}
    items |= {name: _of(name).max() for name in ("bilirubin_total", "creatinine", "bun", "pt", "cvp")}
    items |= {
        f"{name}_{side}": _extreme(_of(name), side) for name in ("heart_rate", "sbp", "wbc") for side in ("low", "high")
    }
    # A few hours' urine, taken for a day's, would score as kidney failure.
    collected = _TIME.filter(_CONCEPT == "urine")
    items["urine_day"] = pl.when(collected.max() - collected.min() >= timedelta(hours=20)).then(_of("urine").sum())
    rates = [unit for unit in events["dose_unit"].drop_nulls().unique() if unit_key(unit) in _RATES]
    for name, pattern in VASOACTIVE.items():
        drug = (_CONCEPT == "medication") & says(pattern)
        items[name] = (
            pl.when(drug.any()).then(pl.col("dose").filter(drug, pl.col("dose_unit").is_in(rates)).max()).otherwise(0.0)
        )
    return items
