"""Contracts of the tables that only the table study writes."""

from ..contract import ENCOUNTER_ID, RUN_ID, SITE, Column, Table
from .evaluation import SPLITS

_TRAINING = [
    Column("task", "text", "The task.", required=True),
    Column("version", "int", "The version of its models; see `models`.", required=True),
]
_MODEL = Column("model", "text", "The model's name; see `models`.", required=True)
_FEATURE = Column("feature", "text", "A column of the study's table.", required=True)


def _table(name: str, grain: str, key: tuple[str, ...], *columns: Column) -> Table:
    return Table(name, grain, [*_TRAINING, *columns, RUN_ID], ("task", "version", *key), ("task", "version"))


STUDY_FEATURES = _table(
    "study_features",
    "study and column of its table",
    ("feature",),
    _FEATURE,
    Column("kind", "text", "How it was read; null if it was not.", choices=("number", "category")),
    Column("candidate", "bool", "Whether models could use it.", required=True),
    Column("note", "text", "Why it was left out, or what to know about it."),
    Column("auroc_alone", "float", "Cross-validated AUROC of a small tree on it alone, in the training data."),
    Column("rank", "int", "Its place by `gini`, from 1.", low=1),
    Column("gini", "float", "Its share of the forests' decrease in Gini impurity, less that of a shuffled copy."),
    Column("selected", "bool", "Whether selection on all training data kept it."),
    Column("selected_share", "float", "The share of folds whose own selection kept it.", low=0, high=1),
    Column("shap_forest", "float", "Mean absolute SHAP value in the random forest.", low=0),
    Column("shap_winner", "float", "Mean absolute SHAP value in the winner.", low=0),
)

STUDY_SELECTION = _table(
    "study_selection",
    "study and count of top-ranked features",
    ("features",),
    Column("features", "int", "How many features the forest had.", required=True, low=1),
    Column("oob_error", "float", "The share of training rows misclassified out of bag.", required=True),
    Column("oob_brier", "float", "The Brier score out of bag.", required=True),
    Column("chosen", "bool", "Whether this count was kept.", required=True),
)

STUDY_TUNING = _table(
    "study_tuning",
    "study, model and set of parameters",
    ("model", "parameters"),
    _MODEL,
    Column("parameters", "text", "As JSON.", required=True),
    Column("auroc", "float", "Mean AUROC over the folds of the training data.", required=True),
    Column("chosen", "bool", "Whether the model has these parameters.", required=True),
)

STUDY_TESTS = _table(
    "study_tests",
    "study, split and feature compared between cases and others",
    ("split", "feature"),
    Column("split", "text", "The part of the data.", required=True, choices=SPLITS),
    _FEATURE,
    Column("test", "text", "Null with too little data.", choices=("t", "mann_whitney", "chi_square", "fisher")),
    Column("p", "float", "Two-sided p, not corrected for multiple tests.", low=0, high=1),
    Column("patients", "int", "Patients tested. Each counts once, by their first row.", required=True, low=0),
)

STUDY_TREE = _table(
    "study_tree",
    "study and node of its decision tree",
    ("node",),
    Column("node", "int", "The root is 0, and each node is followed by those under it.", required=True, low=0),
    Column("parent", "int", "Null for the root."),
    Column("rule", "text", "What leads here from the parent, after imputation."),
    Column("leaf", "bool", "Whether the tree ends here.", required=True),
    Column("n", "int", "Training rows that reach the node.", required=True, low=0),
    Column("positives", "int", "The cases among them.", required=True, low=0),
    Column("gini", "float", "Their Gini impurity.", required=True, low=0, high=0.5),
)

STUDY_INPUTS = _table(
    "study_inputs",
    "study, explained row and feature",
    ("site", "encounter_id", "feature"),
    *(SITE, ENCOUNTER_ID, _FEATURE),
    Column("value", "float", "A number, before imputation. Join it to `attributions` for a dependence plot."),
    Column("text", "text", "A category."),
)

STUDY_SCORES = _table(
    "study_scores",
    "study, row and bedside score",
    ("site", "encounter_id", "score"),
    *(SITE, ENCOUNTER_ID),
    Column("score", "text", "The score's name, which is also its model's.", required=True),
    Column("points", "float", "Its total.", required=True),
    Column("missing", "text", "The items that were unknown and so earned nothing, joined by commas.", required=True),
)

TABLES = [STUDY_FEATURES, STUDY_SELECTION, STUDY_TUNING, STUDY_TESTS, STUDY_TREE, STUDY_INPUTS, STUDY_SCORES]
