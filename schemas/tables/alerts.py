"""Contracts of the tables that tasks defined by files write beside their predictions."""

from ..contract import ENCOUNTER_ID, RUN_ID, SHARD, SITE, Column, Table
from .models import PREDICTIONS

_TASK, _MODEL, _VERSION, _MODE, _TIME, _TARGET, _SCORE = (
    next(column for column in PREDICTIONS.columns if column.name == name)
    for name in ("task", "model", "version", "mode", "time", "target", "score")
)
_INPUT = Column("input", "text", "The input's name.", required=True)
_PREDICTION = ("task", "model", "version", "mode", "site", "encounter_id", "time")

ALERTS = Table(
    "alerts",
    "alarm that the serving model raised",
    [
        *(_TASK, _MODEL, _VERSION, _MODE, SITE, ENCOUNTER_ID, _TIME, _TARGET, _SCORE),
        Column("threshold", "float", "The threshold that the score reached.", required=True, low=0, high=1),
        SHARD,
        RUN_ID,
    ],
    key=(*_PREDICTION, "target"),
    partitions=PREDICTIONS.partitions,
)

RELEVANCE = Table(
    "relevance",
    "network's score, and one of the inputs that it rests on most",
    [
        *(_TASK, _MODEL, _VERSION, _MODE, SITE, ENCOUNTER_ID, _TIME),
        Column("rank", "int", "1 for the input whose relevance is largest in size.", required=True, low=1),
        _INPUT,
        Column("relevance", "float", "The standardised input times the raw log odds' gradient for it.", required=True),
        Column("direction", "int", "The gradient's sign: 1 if a higher value raises the risk.", True, low=-1, high=1),
        SHARD,
        RUN_ID,
    ],
    key=(*_PREDICTION, "rank"),
    partitions=PREDICTIONS.partitions,
)

TOP_INPUTS = Table(
    "top_inputs",
    "network, site and input",
    [
        *(_TASK, _MODEL, _VERSION, SITE, _INPUT),
        Column("rank", "int", "1 for the site's most relevant input.", required=True, low=1),
        Column("relevance", "float", "The mean size of gradient times input.", required=True, low=0),
        Column("direction", "float", "The gradient's mean sign; null if the input was never there.", low=-1, high=1),
        Column("n", "int", "The predictions that were sampled.", required=True, low=1),
        RUN_ID,
    ],
    key=("task", "model", "version", "site", "input"),
    partitions=("task",),
)

INPUT_CHECKS = Table(
    "input_checks",
    "version of a task's models, and input, as seen in the training data",
    [
        *(_TASK, _VERSION, _INPUT),
        Column("n", "int", "Prediction times.", required=True, low=0),
        Column("missing", "float", "The share of them with no value, even a carried one.", True, low=0, high=1),
        Column("unmeasured", "float", "For a measurement: the share with no value in their own hour.", low=0, high=1),
        Column("auroc", "float", "Of the value alone, on one row for each patient and class.", low=0, high=1),
        Column("leak", "text", "How the input gives the label away; null if it does not."),
        Column("left_out", "bool", "Whether the models see neither it nor anything derived from it.", required=True),
        RUN_ID,
    ],
    key=("task", "version", "input"),
    partitions=("task",),
)

TABLES = [ALERTS, RELEVANCE, TOP_INPUTS, INPUT_CHECKS]
