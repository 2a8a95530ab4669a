"""Contracts of the tables of change control."""

from ..contract import RUN_ID, SITE, Column, Table
from .evaluation import NOT_ENOUGH_DATA

STEPS = ("new_site", "check", "drift", "fine_tune", "trial", "offer", "command")
DECISIONS = (
    *("passed", "failed", "undecided", NOT_ENOUGH_DATA),
    *("stable", "drifted", "candidate", "promoted", "refused", "rolled back"),
)

_TASK = Column("task", "text", "The task.", required=True)
_FIGURES = [
    Column("n", "int", "Prediction times that were judged or learnt from.", low=0),
    Column("patients", "int", "Their patients.", low=0),
    Column("events", "int", "Those patients who have the label.", low=0),
    Column("auroc", "float", "The plain AUROC over prediction times, indeterminate ones included.", low=0, high=1),
    Column("low", "float", "The lower end of its interval, by resampling patients.", low=0, high=1),
    Column("high", "float", "The upper end.", low=0, high=1),
]

# What holds at the site once the row's decision is made.
STANDING = [
    Column("version", "int", "The version that serves at the site from now on; see `models`.", required=True),
    Column("model", "text", "The model that serves in it.", required=True),
    Column("passed", "bool", "Whether the site has passed, which it must to leave silent mode.", required=True),
    Column("trained_version", "int", "The latest version from `lungcast train` that the site was offered.", True),
    Column("candidate_version", "int", "The version that is on trial, if one is."),
    Column("candidate_model", "text", "The model that would serve in it."),
    Column("trial_from", "time", "The candidate has seen nothing from this time on."),
    Column("check_from", "time", "The start of the data that no check has yet decided on."),
    Column("next_check", "time", "When the next check is due; null for at once."),
    Column("next_drift", "time", "When inputs are next compared; null for at once."),
]

MONITORING = Table(
    "monitoring",
    "decision of change control. A site's last row says what serves there",
    [
        *(_TASK, SITE),
        Column("number", "int", "Counts the task's decisions at the site, from 1.", required=True, low=1),
        Column("time", "time", "The site's `complete_through` when the decision was made.", required=True),
        Column("step", "text", "The part of the plan.", required=True, choices=STEPS),
        Column("decision", "text", "What was decided.", required=True, choices=DECISIONS),
        Column("note", "text", "The reason, where the figures do not give it; for drift, the inputs."),
        Column("judged_version", "int", "The version that the decision is about.", required=True),
        Column("start_time", "time", "The first prediction time behind the decision."),
        Column("end_time", "time", "The last."),
        *_FIGURES,
        Column("min_auroc", "float", "The plan's floor.", required=True, low=0, high=1),
        Column("abstention", "float", "The share of the predictions that were indeterminate.", low=0, high=1),
        Column("baseline_auroc", "float", "For a candidate: the serving model's on the same rows.", low=0, high=1),
        Column("gain_low", "float", "The lower end of the paired interval for `auroc` less `baseline_auroc`."),
        Column("gain_high", "float", "The upper end."),
        Column("drift", "float", "The largest population stability index among the inputs.", low=0),
        *STANDING,
        RUN_ID,
    ],
    key=("task", "site", "number"),
    partitions=("task",),
)

TUNING_CURVES = Table(
    "tuning_curves",
    "site and share of its data that a model was fine-tuned on",
    [
        *(_TASK, SITE),
        Column("version", "int", "The version that was fine-tuned.", required=True),
        Column("share", "float", "Of the patients who are not tested on; 0 is no fine-tuning.", True, low=0, high=1),
        Column("tuning_patients", "int", "The patients in that share.", required=True, low=0),
        Column("tuning_events", "int", "Those who have the label.", required=True, low=0),
        *_FIGURES,
        Column("note", "text", "Why there is no AUROC."),
        RUN_ID,
    ],
    key=("task", "site", "share"),
    partitions=("task", "site"),
)

TABLES = [MONITORING, TUNING_CURVES]
