"""Contracts of the tables that hold patients' data: encounters, events, bins and labels."""

from ..concepts import CONCEPTS, MEASUREMENTS
from ..contract import ENCOUNTER_ID, SHARD, SITE, Column, Table

BY_SHARD = ("site", "shard")
STATUSES = ("final", "corrected", "retracted")
TIME_NOTES = ("date_only", "clock_gap", "clock_repeat", "undated")

_FILE = Column("file", "text", "The source file, relative to the site's folder.", required=True)
_FILE_ID = Column("file_id", "text", "The version of that file; see `source_files`.", required=True)
_LINE = Column("line", "int", "The row's number in the file, counting data rows from 1.", required=True)
_END_TIME = Column("end_time", "time", "End of the bin. The row holds only what was known before it.", required=True)

ENCOUNTERS = Table(
    "encounters",
    "ICU stay, or admission without one",
    [
        SITE,
        Column("hospital", "text", "The hospital; the site's name where the feed gives none.", required=True),
        ENCOUNTER_ID,
        Column("patient_id", "text", "The patient, unique within the site.", required=True),
        Column("former_patient_ids", "text", "The ids that have been merged into the patient's, one on each line."),
        Column("admission_id", "text", "The admission; the encounter's id where the feed gives none.", required=True),
        Column("admit_time", "time", "Admission to hospital.", required=True),
        Column("discharge_time", "time", "Discharge from hospital or death; null while the stay is open."),
        Column("icu_admit_time", "time", "Admission to intensive care, if any."),
        Column("icu_discharge_time", "time", "Discharge from intensive care."),
        Column("age", "float", "Years at admission. An age given as over 89 is 90.", low=0, high=125),
        Column("sex", "text", "Null where unknown.", choices=("female", "male", "other")),
        Column("race", "text", "As the feed gives it."),
        Column("unit", "text", "The ward or kind of ICU, as the feed gives it."),
        Column("died", "bool", "Death during the admission; null where unknown. Count it once per admission."),
        Column("recorded_time", "time", "When this version of the encounter was recorded."),
        Column("timezone", "text", "The zone in which times without an offset were read.", required=True),
        SHARD,
        _FILE,
        _FILE_ID,
    ],
    key=("site", "encounter_id"),
    partitions=("site",),
)

EVENTS = Table(
    "events",
    "accepted event version",
    [
        SITE,
        ENCOUNTER_ID,
        Column("concept", "text", "The concept's name in the dictionary.", required=True, choices=tuple(CONCEPTS)),
        Column("time", "time", "When it happened. Null only for an undated diagnosis."),
        Column("known_time", "time", "When this version became known: the later of `time` and the recorded time."),
        Column("superseded_time", "time", "When a later version replaced this one; null while it stands."),
        Column("value", "float", "A measurement, in the concept's unit."),
        Column("text", "text", "The code or name, for concepts that carry text."),
        Column("unit", "text", "The concept's unit, or the system of a code."),
        Column("status", "text", "The kind of version.", required=True, choices=STATUSES),
        Column("censored", "bool", "Whether `value` is only a bound, as in <0.01.", required=True),
        Column("bound", "text", "The side on which the true value of a censored one lies.", choices=("<", ">")),
        Column("event_id", "text", "The feed's id of the event, if it sends one."),
        Column("dose", "float", "A drug's dose or rate."),
        Column("dose_unit", "text", "The unit of `dose`, as the feed gives it."),
        Column("end_time", "time", "When it ended; null where unknown."),
        Column("time_note", "text", "Why `time` is less than exact, if it is.", choices=TIME_NOTES),
        SHARD,
        _FILE,
        _FILE_ID,
        _LINE,
    ],
    partitions=BY_SHARD,
)

REJECTED_EVENTS = Table(
    "rejected_events",
    "rejected row, of events or of encounters",
    [
        SITE,
        _FILE,
        _LINE,
        Column("encounter_id", "text", "The encounter that the row names; empty if it names none.", required=True),
        Column("type", "text", "The row's type as the feed names it, or `encounter`."),
        Column("reason", "text", "Why the row was rejected.", required=True),
        Column("row", "text", "The row as it came, as a JSON object.", required=True),
        SHARD,
        _FILE_ID,
    ],
    partitions=BY_SHARD,
)


def _measurement(name: str, meaning: str) -> Column:
    concept = CONCEPTS[name]
    low, high = concept.plausible
    return Column(name, "float", f"{concept.title} ({concept.unit}): {meaning}.", low=low, high=high)


def _hourly_columns(name: str) -> list[Column]:
    return [
        _measurement(name, "median of the latest hour with a value, kept for 24 more hours"),
        Column(f"{name}_hours_since", "int", f"Hours since the latest hour with a value of {name}."),
        Column(f"{name}_baseline", "float", f"Mean of the hourly medians of {name} in the last 72 hours."),
        Column(f"{name}_trend", "float", f"The latest hourly median of {name} minus the one before."),
    ]


BINS_20MIN = Table(
    "bins_20min",
    "encounter and 20-minute bin",
    [
        SITE,
        ENCOUNTER_ID,
        Column("bin", "int", "Counts from 0 at the earliest known time of a vital or lab.", required=True, low=0),
        _END_TIME,
        *(_measurement(name, "the latest value that became known in the bin") for name in MEASUREMENTS),
        SHARD,
    ],
    key=("site", "encounter_id", "bin"),
    partitions=BY_SHARD,
)

BINS_HOURLY = Table(
    "bins_hourly",
    "encounter and hour",
    [
        SITE,
        ENCOUNTER_ID,
        Column("hour", "int", "Counts from 0 at ICU admission, or at admission without one.", required=True, low=0),
        _END_TIME,
        *(column for name in MEASUREMENTS for column in _hourly_columns(name)),
        SHARD,
    ],
    key=("site", "encounter_id", "hour"),
    partitions=BY_SHARD,
)

LABELS = Table(
    "labels",
    "task, encounter, prediction time and target",
    [
        Column("task", "text", "The task that defines the label.", required=True),
        SITE,
        ENCOUNTER_ID,
        Column("time", "time", "The prediction time.", required=True),
        Column("target", "text", "What is predicted.", required=True),
        Column("value", "float", "The label; null while it is undecided.", low=0),
        Column("onset_time", "time", "When the condition began, where it did and the time is known."),
        SHARD,
    ],
    key=("task", "site", "encounter_id", "time", "target"),
    partitions=BY_SHARD,
)

TABLES = [ENCOUNTERS, EVENTS, REJECTED_EVENTS, BINS_20MIN, BINS_HOURLY, LABELS]
