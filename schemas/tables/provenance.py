"""Contracts of the tables that say what was loaded, checked and run."""

from dataclasses import replace

from ..contract import ENCOUNTER_ID, RUN_ID, SHARD, SITE, Column, Table

FILE_STATUSES = ("admitted", "held", "withdrawn", "replaced")
FATES = ("accepted", "duplicates", "rejected", "waiting", "held")
SHARDS_PER_GROUP = 8

_FILE_ID = Column("file_id", "text", "Identifies the file by its content.", required=True)
_FATES = [
    Column("accepted", "int", "Rows that are in `events` or `encounters`.", required=True, low=0),
    Column("duplicates", "int", "Rows that repeat another, or earlier versions of an encounter.", required=True, low=0),
    Column("rejected", "int", "Rows that are in `rejected_events`.", required=True, low=0),
    Column("waiting", "int", "Rows whose encounter is not in `encounters` yet.", required=True, low=0),
    Column("held", "int", "Other rows of a file that is not admitted.", required=True, low=0),
]

SITES = Table(
    "sites",
    "site",
    [
        SITE,
        Column("complete_through", "time", "The latest known time that the site's events reach. Open stays end here."),
        Column("mapping", "text", "The mapping in force, as JSON.", required=True),
        Column("derived_with", "text", "Fingerprint of the settings behind the site's bins and labels.", required=True),
        Column("key_check", "text", "Fingerprint of the pseudonym key, if the site has one."),
        RUN_ID,
    ],
    key=("site",),
    partitions=("site",),
)

SOURCE_FILES = Table(
    "source_files",
    "version of a source file",
    [
        SITE,
        Column("file", "text", "The name it first came under, relative to the site's folder.", required=True),
        _FILE_ID,
        Column("status", "text", "Only admitted files feed the tables.", required=True, choices=FILE_STATUSES),
        Column("reason", "text", "Why the file is or was held."),
        Column("released", "bool", "Whether someone admitted the file in spite of its gate.", required=True),
        Column("rows_read", "int", "Rows of the raw log in the file: the sum of the next five.", required=True, low=0),
        *_FATES,
        Column("skipped", "int", "Rows of the file that give no row of the raw log, such as unwanted items.", low=0),
        Column("loaded_time", "time", "When the file was first read.", required=True),
        Column("file_time", "time", "Its place in file order: the time in its name, else when it was first seen."),
        Column("changed_time", "time", "When its status last changed.", required=True),
        RUN_ID,
        Column("state", "text", "What the loader needs to recognise and replay the file, as JSON.", required=True),
    ],
    key=("site", "file_id"),
    partitions=("site",),
)

ENCOUNTER_FILES = Table(
    "encounter_files",
    "encounter and stored part of a source file",
    [
        SITE,
        replace(ENCOUNTER_ID, comment="The encounter, or the admission or `patient/<id>` that rows are placed by."),
        SHARD,
        Column("shard_group", "int", f"The shard divided by {SHARDS_PER_GROUP}.", required=True),
        _FILE_ID,
        Column("part", "text", "The stored part of the file that holds the rows.", required=True),
        Column("stale", "bool", "Whether a load has yet to publish these rows.", required=True),
        Column("last_known_time", "time", "How far the encounter's events reach."),
        Column("second_known_time", "time", "The known time before that, which shows whether it stands alone."),
        Column("third_known_time", "time", "The one before the second."),
        *_FATES,
    ],
    key=("site", "encounter_id", "part"),
    partitions=("site", "shard_group"),
)

FORGOTTEN = Table(
    "forgotten",
    "id that is kept out of the lake",
    [
        SITE,
        Column(
            "kind",
            "text",
            "What the id names. A key that leads to an encounter counts as its id.",
            required=True,
            choices=("patient_id", "encounter_id"),
        ),
        Column("digest", "text", "A salted hash of the id.", required=True),
        RUN_ID,
    ],
    key=("site", "kind", "digest"),
    partitions=("site",),
)

DATA_QUALITY = Table(
    "data_quality",
    "expectation, subject, site and run",
    [
        replace(SITE, required=False, comment="The site whose data was checked; null for results of many sites."),
        RUN_ID,
        Column("time", "time", "When the check ran.", required=True),
        Column("gate", "text", "What was checked.", required=True, choices=("file", "feed", "table")),
        Column("subject", "text", "The name of the file, site or table.", required=True),
        Column("expectation", "text", "What was expected.", required=True),
        Column("success", "bool", "Whether it held.", required=True),
        Column("broken", "bool", "True where the check could not run, which says nothing of the data.", required=True),
    ],
)

RUNS = Table(
    "runs",
    "run of a command that changes the lake",
    [
        replace(RUN_ID, comment="The run."),
        Column("command", "text", "What ran.", required=True),
        Column(
            "status",
            "text",
            "A run that was killed stays `running`.",
            required=True,
            choices=("running", "succeeded", "failed"),
        ),
        Column("problems", "text", "What went wrong, one problem a line."),
        Column("start_time", "time", "When it started.", required=True),
        Column("end_time", "time", "When it ended."),
        Column("code_version", "text", "The release, and a fingerprint of its source.", required=True),
        Column("settings", "text", "All settings in force, as JSON.", required=True),
        Column("input_versions", "text", "The version of each table when the run started, as JSON.", required=True),
        Column("output_versions", "text", "The same after its last commit.", required=True),
    ],
    key=("run_id",),
)

TABLES = [SITES, SOURCE_FILES, ENCOUNTER_FILES, FORGOTTEN, DATA_QUALITY, RUNS]
