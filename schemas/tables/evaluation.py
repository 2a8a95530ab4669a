"""Contracts of the tables that judge models and estimate benefit."""

from dataclasses import replace

from ..contract import RUN_ID, Column, Table

SPLITS = ("train", "validation", "test", "external")
CURVE_KINDS = ("roc", "precision_recall", "calibration", "decision")
ANALYSES = (
    "early_vs_late",
    "early_vs_late_pooled",
    "landmark_crude",
    "landmark_adjusted",
    "mortality_with_ards",
    "mortality_without_ards",
    "late_flagged",
    "non_cases_flagged",
    "hours_ahead",
    "hours_to_algotime",
    "hours_to_diagnosis",
)
NOT_ENOUGH_DATA = "not enough data"

_BY_TASK = ("task",)
_TASK = Column("task", "text", "The task.", required=True)
_MODEL = Column("model", "text", "The model's name; see `models`.", required=True)
_VERSION = Column("version", "int", "The model's version.", required=True)
_TARGET = Column("target", "text", "What is predicted.", required=True)
_SPLIT = Column("split", "text", "The part of the data.", required=True, choices=SPLITS)
_SUBGROUP = Column("subgroup", "text", "`all`, or a part such as `hospital=A` or `sex=female`.", required=True)
_METRIC = Column("metric", "text", "What is measured, such as `auroc`, `auprc` or `brier`.", required=True)
_NOTE = Column("note", "text", "Why a value is missing, or what to know when reading it.")
_INTERVAL = [
    Column("low", "float", "Lower end of the interval, from resampling patients."),
    Column("high", "float", "Upper end of that interval."),
]
_COUNTS = [
    Column("n", "int", "Predictions with a decided label.", required=True, low=0),
    Column("positives", "int", "Those of them whose label is 1.", required=True, low=0),
    Column("patients", "int", "Patients behind those predictions.", low=0),
]


def _with_interval(name: str, comment: str) -> list[Column]:
    return [
        Column(name, "float", comment),
        Column(f"{name}_low", "float", f"Lower end of the interval of `{name}`."),
        Column(f"{name}_high", "float", f"Upper end of the interval of `{name}`."),
    ]


def _distribution(prefix: str, what: str) -> list[Column]:
    parts = {"mean": "Mean", "sd": "Standard deviation", "p25": "Lower quartile", "median": "Median"}
    return [
        Column(prefix + name, "float", f"{title} of {what}.")
        for name, title in (parts | {"p75": "Upper quartile"}).items()
    ]


METRICS = Table(
    "metrics",
    "model version, target, split, subgroup and metric",
    [
        *(_TASK, _MODEL, _VERSION, _TARGET, _SPLIT, _SUBGROUP, _METRIC),
        Column("value", "float", "The metric; null where `note` says why."),
        *_INTERVAL,
        *_COUNTS,
        Column("threshold", "float", "For a metric that needs one: scores at or above this are flagged."),
        _NOTE,
        RUN_ID,
    ],
    key=("task", "model", "version", "target", "split", "subgroup", "metric"),
    partitions=_BY_TASK,
)

COMPARISONS = Table(
    "comparisons",
    "pair of model versions, target, split and metric",
    [
        *(_TASK, _MODEL, _VERSION),
        Column("baseline", "text", "The model that it is compared with.", required=True),
        Column("baseline_version", "int", "That model's version.", required=True),
        *(_TARGET, _SPLIT, _METRIC),
        Column("value", "float", "The model's metric, on the predictions that both made."),
        Column("baseline_value", "float", "The baseline's metric, on the same predictions."),
        Column("difference", "float", "`value` minus `baseline_value`."),
        *_INTERVAL,
        Column("p", "float", "Two-sided p of no difference, not corrected for multiple tests.", low=0, high=1),
        *_COUNTS,
        _NOTE,
        RUN_ID,
    ],
    key=("task", "model", "version", "baseline", "baseline_version", "target", "split", "metric"),
    partitions=_BY_TASK,
)

CURVES = Table(
    "curves",
    "model version, target, split, curve and point",
    [
        *(_TASK, _MODEL, _VERSION, _TARGET, _SPLIT),
        Column("curve", "text", "The kind of curve.", required=True, choices=CURVE_KINDS),
        Column("point", "int", "The point's place along the curve, from 0.", required=True, low=0),
        Column("x", "float", "By curve: false positive rate, recall, mean score or threshold.", required=True),
        Column("y", "float", "By curve: sensitivity, precision, share of positives or net benefit.", required=True),
        Column("reference", "float", "`y` by chance, with perfect calibration, or on flagging all.", required=True),
        Column("threshold", "float", "The lowest score that the point flags or holds."),
        RUN_ID,
    ],
    key=("task", "model", "version", "target", "split", "curve", "point"),
    partitions=_BY_TASK,
)

BENEFIT_ESTIMATES = Table(
    "benefit_estimates",
    "comparison or summary, and subgroup",
    [
        _TASK,
        replace(_MODEL, required=False, comment="The model whose flags the `_flagged` and `hours_ahead` rows count."),
        replace(_VERSION, required=False),
        Column("analysis", "text", "What is compared or summarised.", required=True, choices=ANALYSES),
        _SUBGROUP,
        Column("early_n", "int", "Admissions with ARDS diagnosed before algotime, or before the landmark.", low=0),
        Column("early_deaths", "int", "Deaths among them.", low=0),
        Column("late_n", "int", "Admissions with ARDS diagnosed later.", low=0),
        Column("late_deaths", "int", "Deaths among them.", low=0),
        Column("fisher_p", "float", "Two-sided p of Fisher's exact test on those four counts.", low=0, high=1),
        *_with_interval("risk_difference", "Early mortality minus late mortality. It is an association."),
        *_with_interval("risk_ratio", "Early mortality over late mortality."),
        Column("p", "float", "Two-sided p of a pooled or adjusted comparison.", low=0, high=1),
        Column("overlap", "float", "Overlap of the groups' propensity scores: 0 is none, 1 is full.", low=0, high=1),
        Column("n", "int", "Admissions in the analysis.", required=True, low=0),
        Column("events", "int", "Those of them that ended in death or, in the `_flagged` rows, were flagged.", low=0),
        *_with_interval("share", "`events` over `n`."),
        *_distribution("hours_", "the hours, in the `hours_` rows"),
        _NOTE,
        RUN_ID,
    ],
    key=("task", "analysis", "subgroup"),
    partitions=_BY_TASK,
)

COHORT_FLOW = Table(
    "cohort_flow",
    "task and exclusion",
    [
        _TASK,
        Column("step", "int", "The exclusion's place in order. Step 0 is everyone.", required=True, low=0),
        Column("reason", "text", "Who is excluded.", required=True),
        Column("excluded", "int", "Encounters that leave at this step.", required=True, low=0),
        Column("remaining", "int", "Encounters left after it.", required=True, low=0),
        RUN_ID,
    ],
    key=("task", "step"),
    partitions=_BY_TASK,
)

COHORT_STATISTICS = Table(
    "cohort_statistics",
    "task, target, split, label and variable",
    [
        *(_TASK, _TARGET, _SPLIT),
        Column("label", "int", "1 describes the target's cases, 0 the others.", required=True, low=0, high=1),
        Column("kind", "text", "What the variable is.", required=True, choices=("characteristic", "input")),
        Column("variable", "text", "A variable, or one of its levels, such as `sex=female`.", required=True),
        Column("n", "int", "Rows of the cohort in the group.", required=True, low=0),
        Column("missing", "int", "Those of them without a value.", required=True, low=0),
        Column("count", "int", "For a level or a flag: the rows that have it. `mean` is then their share.", low=0),
        *_distribution("", "the values"),
        RUN_ID,
    ],
    key=("task", "target", "split", "label", "kind", "variable"),
    partitions=_BY_TASK,
)

TABLES = [METRICS, COMPARISONS, CURVES, BENEFIT_ESTIMATES, COHORT_FLOW, COHORT_STATISTICS]
