"""Finding columns that give the outcome away, such as one recorded after it. Only training rows are looked at."""

from dataclasses import replace

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeRegressor

from ...schemas.errors import LungcastError
from ...schemas.settings.study import StudySettings
from .cohort import Cohort
from .preparation import FEWEST_PATIENTS, Term, encode, terms_of

_ADVICE = "--ignore it if it came later"


def screen(cohort: Cohort, settings: StudySettings) -> tuple[Cohort, dict[str, float]]:
    """The cohort without its giveaways and with notes on the suspects, and each candidate's AUROC alone."""
    training = cohort.where(pl.col("split") == "train")
    label, patient, fold = training.label, training.patient, training.cases["fold"].to_numpy()
    notes, alone, candidates = dict(cohort.notes), {}, []
    for name in cohort.candidates:
        terms = [*terms_of(training.inputs[name], patient), Term(name, missing=True)]
        risk = _out_of_fold(np.nan_to_num(encode(terms, training.inputs), nan=-1e30), label, fold)
        alone[name] = float(np.mean([roc_auc_score(label[fold == k], risk[fold == k]) for k in np.unique(fold)]))
        if alone[name] >= settings.giveaway_auroc and name not in cohort.trusted:
            notes[name] = f"left out: it gives the outcome away (AUROC {alone[name]:.3f} alone); --keep overrules this"
            continue
        candidates.append(name)
        if alone[name] >= settings.suspect_auroc:
            notes[name] = f"may give the outcome away (AUROC {alone[name]:.3f} alone); {_ADVICE}"
        elif marked := _marked_cases(risk, label, patient):
            notes[name] = f"may give the outcome away (it marks {marked} patients, nearly all cases); {_ADVICE}"
    if not candidates:
        raise LungcastError("Every column gives the outcome away. Name those known beforehand with --keep.")
    return replace(cohort, candidates=candidates, notes=notes), alone


def _out_of_fold(x: np.ndarray, label: np.ndarray, fold: np.ndarray) -> np.ndarray:
    risk, x = np.zeros(len(label)), x.astype(np.float32)
    tree = DecisionTreeRegressor(max_leaf_nodes=4 + x.shape[1], min_samples_leaf=FEWEST_PATIENTS, random_state=0)
    for held in (fold == k for k in np.unique(fold)):
        risk[held] = tree.fit(x[~held], label[~held], check_input=False).predict(x[held], check_input=False)
    return risk


def _marked_cases(risk: np.ndarray, label: np.ndarray, patient: np.ndarray) -> int:
    """A treatment that hardly anyone but cases gets gives some of them away, though its AUROC may be modest."""
    marked = risk >= 0.85
    patients = len(np.unique(patient[marked]))
    telling = marked.sum() >= label.sum() / 5 and label[marked].mean() >= 0.9 + label.mean() / 10 and label.mean() < 0.5
    return patients if telling and patients >= 2 * FEWEST_PATIENTS else 0
