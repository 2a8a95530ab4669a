"""Dividing a cohort into splits and folds, with no patient on two sides."""

import hashlib
import json
from collections.abc import Iterator, Sequence

import polars as pl

from ...schemas.errors import LungcastError
from ...schemas.settings.evaluation import EvaluationSettings
from .subgroups import HOSPITAL, HOSPITAL_NAME, PATIENT

Hospital = tuple[str, str]

# A patient seen on two sides stays on the one that comes first here, so that a test hospital is always tested whole.
_PRECEDENCE = pl.Enum(["test", "external", "validation", "train"])


def assign_splits(
    cohort: pl.DataFrame,
    settings: EvaluationSettings,
    train: Sequence[str] = (),
    validate: Sequence[str] = (),
    test: Sequence[str] = (),
) -> pl.DataFrame:
    """`cohort`, which has site, hospital and patient_id, in its order and with a column `split`.

    A name is a hospital, a site, or `site/hospital`. `split` is null for the rows to leave out: those of a patient
    who also has rows at a hospital on a more strictly held-out side.
    """
    if cohort.is_empty():
        raise LungcastError("No encounter is left to split. Load a site, or see `cohort_flow` for who was excluded.")
    counted = cohort.group_by(HOSPITAL).agg(pl.col("patient_id").n_unique()).sort(HOSPITAL)
    sizes = {(site, hospital): size for site, hospital, size in counted.rows()}
    sides = named_sides({"train": train, "validation": validate, "test": test}, list(sizes))
    shares = {"test": settings.test_share, "validation": settings.validation_share}
    sides = _choose_other_sides(sides, sizes, shares, settings.seed)
    table = pl.DataFrame([(*key, side) for key, side in sides.items()], [*HOSPITAL, "split"], orient="row")
    rows = cohort.drop("split", strict=False).join(table, on=HOSPITAL, how="left", maintain_order="left")
    by_patient = {side: share for side, share in shares.items() if side not in sides.values()}
    return _one_side_each(_hold_out_patients(rows, by_patient, settings.seed))


def patient_folds(cohort: pl.DataFrame, folds: int, settings: EvaluationSettings) -> pl.DataFrame:
    """`cohort` with a column `fold`, from 0. Folds differ in size by at most one patient."""
    patients = _with_draws(cohort.select(PATIENT).unique(), "fold", settings.seed).sort("draw", *PATIENT)
    if not 2 <= folds <= patients.height:
        raise LungcastError(f"{patients.height} patients cannot fill {folds} folds. Ask for 2 up to one per patient.")
    patients = patients.select(*PATIENT, fold=pl.int_range(pl.len()) % folds)
    return cohort.drop("fold", strict=False).join(patients, on=PATIENT, how="left", maintain_order="left")


def hospital_folds(cohort: pl.DataFrame, settings: EvaluationSettings) -> Iterator[tuple[str, pl.DataFrame]]:
    """Leave one hospital out: each hospital's name, and `cohort` with that hospital as its `test` split.

    The other hospitals' patients are divided between `train` and `validation`.
    """
    names = cohort.select(HOSPITAL_NAME).to_series().unique().sort()
    if len(names) < 2:
        raise LungcastError("Leaving one hospital out needs at least two. Load another, or use folds of patients.")
    others = _hold_out_patients(
        cohort.with_columns(split=pl.lit("train")), {"validation": settings.validation_share}, settings.seed
    )
    for name in names:
        split = pl.when(HOSPITAL_NAME.eq(name)).then(pl.lit("test")).otherwise("split")
        yield name, _one_side_each(others.with_columns(split=split))


def _draw(*parts: str | int) -> float:
    """A number in [0, 1) that depends on `parts` alone, on any machine and with any library version."""
    return (int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 11) / 2**53


def _with_draws(patients: pl.DataFrame, purpose: str, seed: int) -> pl.DataFrame:
    draws = [_draw(purpose, seed, *patient) for patient in patients.iter_rows()]
    return patients.with_columns(draw=pl.Series(draws, dtype=pl.Float64))


def _resolve(name: str, hospitals: list[Hospital]) -> list[Hospital]:
    as_site = [key for key in hospitals if key[0] == name]
    as_hospital = [key for key in hospitals if name in (key[1], "/".join(key))]
    if len(as_hospital) > 1 or (as_site and as_hospital and as_site != as_hospital):
        meanings = _listed(sorted({*as_site, *as_hospital}))
        raise LungcastError(f"{name!r} names more than one thing. Name each hospital with its site: {meanings}.")
    if not as_site and not as_hospital:
        raise LungcastError(f"No hospital or site in the cohort is called {name!r}. Choose from {_listed(hospitals)}.")
    return as_site or as_hospital


def _listed(hospitals: list[Hospital], most: int = 20) -> str:
    more = f" and {len(hospitals) - most} more" if len(hospitals) > most else ""
    return ", ".join("/".join(key) for key in hospitals[:most]) + more


def named_sides(names: dict[str, Sequence[str]], hospitals: list[Hospital]) -> dict[Hospital, str]:
    sides: dict[Hospital, str] = {}
    for side, listed in names.items():
        for key in (key for name in listed for key in _resolve(name, hospitals)):
            if sides.setdefault(key, side) != side:
                raise LungcastError(f"{'/'.join(key)} is named for both {sides[key]} and {side}. Name it only once.")
    return sides


def _choose_other_sides(
    named: dict[Hospital, str], sizes: dict[Hospital, int], shares: dict[str, float], seed: int
) -> dict[Hospital, str]:
    sides = dict(named)
    free = sorted((key for key in sizes if key not in named), key=lambda key: _draw("hospital", seed, *key))
    train_named = "train" in named.values()
    if not train_named:
        if not free:
            raise LungcastError("Every hospital is held out, so none is left to train on. Name fewer of them.")
        sides[max(free, key=sizes.__getitem__)] = "train"
    for side, share in shares.items():
        if side not in named.values():
            wanted = share * sum(sizes.values())
            chosen = _closest({key: sizes[key] for key in free if key not in sides}, wanted)
            # Hospitals far too small to judge a model by would waste the split, so patients are held out instead.
            if sum(sizes[key] for key in chosen) >= wanted / 4:
                sides |= dict.fromkeys(chosen, side)
    return dict.fromkeys(free, "external" if train_named else "train") | sides


def _closest(sizes: dict[Hospital, int], wanted: float) -> list[Hospital]:
    """Hospitals, taken in order, whose patients add up to about `wanted`; at least one, if there is one."""
    chosen, total = [], 0
    for key, size in sizes.items():
        if abs(total + size - wanted) < abs(total - wanted):
            chosen.append(key)
            total += size
    return chosen if total >= wanted / 4 else sorted(sizes, key=lambda key: abs(sizes[key] - wanted))[:1]


def _hold_out_patients(rows: pl.DataFrame, shares: dict[str, float], seed: int) -> pl.DataFrame:
    """Move shares of the training patients to other sides. A patient's side does not change as more data arrives."""
    if not shares:
        return rows
    patients = _with_draws(rows.filter(split="train").select(PATIENT).unique(), "split", seed)
    draw = rows.select(PATIENT).join(patients, on=PATIENT, how="left", maintain_order="left")["draw"]
    reached = 0.0
    for side, share in shares.items():
        reached += share
        moves = (pl.col("split") == "train") & (pl.lit(draw) < reached)
        rows = rows.with_columns(split=pl.when(moves).then(pl.lit(side)).otherwise("split"))
    return rows


def _one_side_each(rows: pl.DataFrame) -> pl.DataFrame:
    rank = pl.col("split").cast(_PRECEDENCE).to_physical()
    return rows.with_columns(split=pl.when(rank == rank.min().over(PATIENT)).then("split"))
