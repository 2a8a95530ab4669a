"""Contracts of the tables that hold models and what they say."""

from dataclasses import replace

from ..contract import ENCOUNTER_ID, RUN_ID, SHARD, SITE, Column, Table
from .evaluation import SPLITS

MODES = ("retrospective", "live")
PURPOSES = ("main", "refit", "search", "fewer_targets", "single_task", "no_attention", "convergence", "left_out")
METHODS = ("attention", "peak_value", "shap", "shap_base")
OUTCOMES = ("true_positive", "false_positive", "true_negative", "false_negative")

_TASK = Column("task", "text", "The task.", required=True)
_MODEL = Column("model", "text", "The model's name; see `models`.", required=True)
_VERSION = Column("version", "int", "Counts the task's trainings and sites' own models, from 1.", required=True)
_TIME = Column("time", "time", "The prediction time. The model saw only what was known before it.", required=True)
_TARGET = Column("target", "text", "What is predicted.", required=True)
_CLUSTER = Column("cluster", "text", "A letter; A is the largest cluster.", required=True)

MODELS = Table(
    "models",
    "model version",
    [
        *(_TASK, _MODEL, _VERSION),
        Column("kind", "text", "The algorithm and the form of its input.", required=True),
        Column("purpose", "text", "Only `main` and `refit` models write predictions.", required=True, choices=PURPOSES),
        Column("serving", "bool", "The last training's choice. `monitoring` has sites' own models.", required=True),
        Column("targets", "text", "Its outputs in order, as JSON.", required=True),
        Column("settings", "text", "All that shaped its labels, inputs and fit, as JSON.", required=True),
        Column("calibration", "text", "Each target's map from raw to calibrated log odds, as JSON.", required=True),
        Column("thresholds", "text", "Each target's threshold, where data sufficed, as JSON.", required=True),
        Column("split", "text", "The hospitals on each side of its split, as JSON; see also `splits`.", required=True),
        Column("table_versions", "text", "The version of each table that it was trained on, as JSON.", required=True),
        Column("code_version", "text", "The release, and a fingerprint of its source.", required=True),
        Column("path", "text", "The file of its weights, relative to the lake.", required=True),
        Column("sha256", "text", "The checksum of that file.", required=True),
        Column("created_time", "time", "When it was registered.", required=True),
        RUN_ID,
    ],
    key=("task", "model", "version"),
)

ENCOUNTER_SPLITS = Table(
    "splits",
    "version of a task's models, and encounter that was split for it",
    [
        *(_TASK, _VERSION, SITE, ENCOUNTER_ID),
        Column("split", "text", "Null if left out because the patient is also on a held-out side.", choices=SPLITS),
    ],
    key=("task", "version", "site", "encounter_id"),
    partitions=("task", "version"),
)

PREDICTIONS = Table(
    "predictions",
    "model version, mode, encounter, time and target",
    [
        *(_TASK, _MODEL, _VERSION),
        Column("mode", "text", "Retrospective rows follow the data; live ones stand.", required=True, choices=MODES),
        Column("split", "text", "Where the row counts in `metrics`; null outside the study's cohort.", choices=SPLITS),
        *(SITE, ENCOUNTER_ID, _TIME, _TARGET),
        Column("score", "float", "A probability, calibrated where validation data sufficed.", True, low=0, high=1),
        Column("indeterminate", "bool", "True if the inputs are too unfamiliar to act on; null if nothing checks."),
        SHARD,
        RUN_ID,
    ],
    key=("task", "model", "version", "mode", "site", "encounter_id", "time", "target"),
    partitions=("task", "version", "mode", "site", "shard"),
)

SCORED_SHARDS = Table(
    "scored_shards",
    "version of a task's models, and shard with its retrospective predictions",
    [
        *(_TASK, _VERSION, SITE, SHARD),
        Column("fingerprint", "text", "Identifies the files that were scored. A change calls for new scores.", True),
        RUN_ID,
    ],
    key=("task", "version", "site", "shard"),
    partitions=("task",),
)

TRAINING_CURVES = Table(
    "training_curves",
    "network, epoch, metric and target",
    [
        *(_TASK, _MODEL, _VERSION),
        Column("epoch", "int", "Passes over the training data, from 1.", required=True, low=1),
        Column("split", "text", "The data that was measured.", required=True, choices=SPLITS),
        Column("metric", "text", "What was measured.", required=True, choices=("loss", "auroc")),
        replace(_TARGET, comment="The target of an AUROC; `all` for the loss."),
        Column("value", "float", "Null where there was not enough data."),
        Column("kept", "bool", "Whether the model has this epoch's weights.", required=True),
        RUN_ID,
    ],
    key=("task", "model", "version", "epoch", "split", "metric", "target"),
    partitions=("task",),
)

ATTRIBUTIONS = Table(
    "attributions",
    "explained prediction, method, and step or feature",
    [
        *(_TASK, _MODEL, _VERSION, SITE, ENCOUNTER_ID, _TIME),
        Column("method", "text", "What `value` is.", required=True, choices=METHODS),
        replace(_TARGET, required=False, comment="The explained target; null for attention, which all targets share."),
        Column("outcome", "text", "For SHAP values: how the prediction turned out.", choices=OUTCOMES),
        Column("step", "int", "The bin, counted back from the last one before `time`, which is 0.", high=0),
        Column("feature", "text", "The input."),
        Column(
            "value",
            "float",
            "By method: a step's weight, a scaled input at the step with most weight, an input's share of the "
            "calibrated log odds, or the log odds that the shares start from.",
            required=True,
        ),
        RUN_ID,
    ],
    partitions=("task", "version"),
)

PHENOTYPES = Table(
    "phenotypes",
    "model version and encounter with ARDS",
    [
        *(_TASK, _MODEL, _VERSION, SITE, ENCOUNTER_ID, _CLUSTER),
        Column("pc1", "float", "The first principal component of the network's embedding.", required=True),
        Column("pc2", "float", "The second.", required=True),
        RUN_ID,
    ],
    key=("task", "model", "version", "site", "encounter_id"),
    partitions=("task", "version"),
)

PHENOTYPE_PROFILES = Table(
    "phenotype_profiles",
    "model version, cluster and variable",
    [
        *(_TASK, _MODEL, _VERSION, _CLUSTER),
        Column("kind", "text", "What the variable is.", required=True, choices=("target", "input", "stability")),
        Column("variable", "text", "A target, an input's last value, or the cluster's `jaccard` overlap.", True),
        Column("n", "int", "Encounters with a value; for stability, resamples.", required=True, low=0),
        Column("mean", "float", "A target's rate, or the mean. A mean overlap under 0.6 marks an unstable cluster."),
        Column("sd", "float", "Standard deviation."),
        Column("p25", "float", "Lower quartile."),
        Column("median", "float", "Median."),
        Column("p75", "float", "Upper quartile."),
        RUN_ID,
    ],
    key=("task", "model", "version", "cluster", "kind", "variable"),
    partitions=("task",),
)

TABLES = [
    *(MODELS, ENCOUNTER_SPLITS, PREDICTIONS, SCORED_SHARDS),
    *(TRAINING_CURVES, ATTRIBUTIONS, PHENOTYPES, PHENOTYPE_PROFILES),
]
