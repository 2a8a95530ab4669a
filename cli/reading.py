"""The commands that only read. They start neither Spark nor Prefect."""

from typing import TYPE_CHECKING

import click

from .shared import lake_option, print_table

if TYPE_CHECKING:
    from ..jobs.lake.store import Lake

_SITES = """
SELECT site, coalesce(e.encounters, 0) AS encounters, f.* EXCLUDE (site), complete_through
FROM sites
LEFT JOIN (SELECT site, count(*) AS encounters FROM encounters GROUP BY site) e USING (site)
LEFT JOIN (
    SELECT site, count(*) AS files, sum(rows_read) AS rows_read, sum(accepted) AS accepted,
        sum(duplicates) AS duplicates, sum(rejected) AS rejected, sum(waiting) AS waiting, sum(held) AS held
    FROM source_files WHERE status IN ('admitted', 'held') GROUP BY site
) f USING (site)
ORDER BY site"""
_STATUS = {
    "Held files": "SELECT site, file, reason FROM source_files WHERE status = 'held' ORDER BY ALL",
    "Unfinished loads, which the next backfill or nightly finishes": """
        SELECT site, count(DISTINCT encounter_id) AS encounters FROM encounter_files WHERE stale GROUP BY ALL""",
    "Most rejected": """
        SELECT site, reason, count(*) AS rows FROM rejected_events WHERE reason != 'ignored'
        GROUP BY ALL ORDER BY rows DESC, site, reason LIMIT 10""",
    "Serving models, and whether the site has passed change control": """
        SELECT site, task, version, model, if(passed, 'yes', 'no') AS passed FROM serving_models ORDER BY ALL""",
    "Undelivered messages: all that are pending, and the others of the last 7 days": """
        SELECT site, task, status, count(*) AS messages, count_if(alarm) AS alarms, min(time) AS oldest
        FROM outbox WHERE status = 'pending' OR (status != 'sent' AND created_time > now() - INTERVAL 7 DAYS)
        GROUP BY ALL ORDER BY ALL""",
    "Latest run of each command": """
        SELECT DISTINCT ON (command) command, start_time, status, replace(problems, chr(10), ' ') AS problems
        FROM runs ORDER BY start_time DESC""",
}


@click.command()
@lake_option
def status(lake: str) -> None:
    """Show what is loaded, held, not read, rejected and serving."""
    from ..jobs.lake.store import Lake
    from ..jobs.load.listing import in_short, last_listing
    from ..jobs.query import plain_errors, query

    store = Lake.at(lake)
    with plain_errors(store):
        print_sites(store)
        for title, statement in _STATUS.items():
            result = query(store, statement)
            if rows := result.fetchall():
                print_table(result.columns, rows, title)
    sites = query(store, "SELECT site FROM sites ORDER BY site").fetchall()
    unmatched = {site: last_listing(store, site).unmatched for (site,) in sites}
    if rows := [(site, len(names), in_short(names)) for site, names in unmatched.items() if names]:
        print_table(["site", "files", "names"], rows, "Files that are not read, since no table fits them")


@click.command()
def concepts() -> None:
    """List the concepts, with their units and the other names that they go by."""
    from ..schemas.concepts import CONCEPTS

    rows = [
        (c.name, ", ".join(filter(None, c.units)), " to ".join(map(str, c.plausible)), ", ".join(c.aliases + c.loinc))
        for c in CONCEPTS.values()
    ]
    print_table(["concept", "units", "plausible", "other names"], rows)


def print_sites(lake: "Lake", only: str | None = None) -> None:
    from ..jobs.query import query

    result = query(lake, _SITES)
    rows = [row for row in result.fetchall() if only in (None, row[0])]
    print_table(result.columns, rows, "Sites")
    if any(row[result.columns.index("waiting")] for row in rows):
        click.echo("Waiting rows are those whose encounter has not come. Outpatients' rows wait for good.")


COMMANDS = [status, concepts]
