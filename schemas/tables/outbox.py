"""Contracts of the hourly cycle's own tables."""

from ..contract import ENCOUNTER_ID, RUN_ID, SITE, Column, Table
from .models import PREDICTIONS

STATUSES = ("pending", "sent", "stale", "withheld")

_TASK, _MODEL, _VERSION, _TIME, _TARGET, _SCORE, _INDETERMINATE = (
    next(column for column in PREDICTIONS.columns if column.name == name)
    for name in ("task", "model", "version", "time", "target", "score", "indeterminate")
)

OUTBOX = Table(
    "outbox",
    "live score at a site that has left silent mode, and its HL7 message",
    [
        SITE,
        Column("control_id", "text", "The message's id, MSH-10. It is the same at every attempt.", required=True),
        Column("status", "text", "Only `pending` changes. `sent` is acknowledged.", required=True, choices=STATUSES),
        Column("note", "text", "Why it was withheld, or what came of the last attempt if that failed."),
        *(_TASK, _MODEL, _VERSION, ENCOUNTER_ID),
        Column("patient_id", "text", "The patient that the message names.", required=True),
        Column("admission_id", "text", "The visit that the message names.", required=True),
        *(_TIME, _TARGET, _SCORE, _INDETERMINATE),
        Column("threshold", "float", "The alarm policy's threshold, if there is one.", low=0, high=1),
        Column("alarm", "bool", "Whether the score raised an alarm.", required=True),
        Column("reasons", "text", "The score's rows of `relevance` in a few words, if it has any."),
        Column("measured_time", "time", "When the inputs that the score rests on were last taken."),
        Column("created_time", "time", "When the score was computed.", required=True),
        Column("attempts", "int", "How often it was sent, leaving out runs that were killed.", required=True, low=0),
        Column("sent_time", "time", "When the receiver accepted it."),
        Column("month", "text", "The month of `time`, as 2024-03.", required=True),
        RUN_ID,
    ],
    key=("site", "control_id"),
    # Sending rewrites only what is pending, and compacting only the current month.
    partitions=("site", "status", "month"),
)

CYCLES = Table(
    "cycles",
    "hourly cycle, site and task",
    [
        SITE,
        _TASK,
        Column("time", "time", "When the scores were computed.", required=True),
        Column("through", "time", "How far the site's data reached. No later time was scored.", required=True),
        _MODEL,
        _VERSION,
        Column("silent", "bool", "Whether the scores were kept out of the outbox.", required=True),
        Column("scores", "int", "Rows added to `predictions`.", required=True, low=0),
        Column("alarms", "int", "Rows added to `alerts`.", required=True, low=0),
        RUN_ID,
    ],
    partitions=("site",),
)

TABLES = [OUTBOX, CYCLES]
