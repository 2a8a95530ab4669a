"""The commands that load sites and look after the lake."""

from datetime import date, datetime
from typing import Any

import click

from .launching import existing_lake, fail_on, run_flow
from .shared import lake_option, printable

FORMATS = ("log", "eicu", "mimic4", "physionet2012", "physionet2019", "fhir", "omop", "meds", "clif")

_day = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.argument("site")
@click.argument("path")
@click.option("--format", type=click.Choice(FORMATS), help="The layout of the files. Default: log.")
@click.option("--timezone", metavar="ZONE", help="The zone of times without an offset. A site with such needs one.")
@click.option("--mapping", metavar="FILE", help="The site's own layout, names and units. Default: PATH/mapping.toml.")
@click.option("--from", "first", type=_day, metavar="DATE", help="Load only admissions on or after this day.")
@click.option("--to", "last", type=_day, metavar="DATE", help="Load only admissions on or before this day.")
@click.option("--pseudonyms", is_flag=True, help="Hash ids with $LUNGCAST_PSEUDONYM_KEY as files are read.")
@click.option("--change-source", is_flag=True, help="Let a loaded site take another folder or format.")
@click.option("--dry-run", is_flag=True, help="Profile the files and write a starter mapping, leaving the lake alone.")
@lake_option
def backfill(
    lake: str, site: str, path: str, first: datetime | None, last: datetime | None, dry_run: bool, **options: Any
) -> None:
    """Add a site, and load its files through to bins and labels.

    SITE is a name of your choice, and PATH the folder or s3:// prefix that its files arrive in. The lake is made if
    there is none. Run it again to resume; options that you leave out stay as they were.
    """
    from ..jobs.lake.store import Lake
    from ..jobs.load.registration import describe_site, register

    period = (first.date() if first else date.min, last.date() if last else date.max)
    if period[0] > period[1]:
        raise click.BadParameter("--from is after --to.")
    store = Lake.at(lake)
    options["change_source"] |= dry_run
    settings = describe_site(store, site, path, **options)
    if dry_run:
        from .survey import print_survey

        print_survey(store, site, settings)
        return
    register(store, site, settings)
    _run(lake, "backfill", site, period if first or last else None, show=site)


@click.command()
@lake_option
def nightly(lake: str) -> None:
    """Bring every site's tables, scores and monitoring up to date.

    It also tidies the lake. A site that fails holds up no other, and the command then exits with 1.
    """
    _run(lake, "nightly", show="")


@click.command()
@click.argument("tables", nargs=-1, type=click.Choice(["bins_20min", "bins_hourly", "labels"]))
@lake_option
def rebuild(lake: str, tables: tuple[str, ...]) -> None:
    """Recompute bins and labels from events. Name tables to recompute only those."""
    _run(lake, "rebuild", list(tables))


@click.command()
@click.argument("site")
@click.argument("file")
@lake_option
def release(lake: str, site: str, file: str) -> None:
    """Admit a held file in spite of its gate, or undo a withdrawal.

    FILE is its name as `lungcast status` shows it, or its file_id in source_files.
    """
    _run(lake, "release", site, file, show=site)


@click.command()
@click.argument("site")
@click.argument("file")
@lake_option
def withdraw(lake: str, site: str, file: str) -> None:
    """Take a wrong file out of the tables.

    FILE is its name or its file_id in source_files. `lungcast release` undoes this.
    """
    _run(lake, "withdraw", site, file, show=site)


@click.command()
@click.argument("site")
@click.argument("patient")
@lake_option
def forget(lake: str, site: str, patient: str) -> None:
    """Erase a patient from the lake, and keep them out from now on.

    PATIENT is the patient_id as the site's files have it. SITE may also be a study's name, and PATIENT then its id or
    "row 12". This cannot be undone, and deletes every old version of every table.
    """
    from ..jobs.forgetting import patient_digest

    store = existing_lake(lake)
    fail_on(run_flow(store, "loading.forget", site, patient_digest(store, site, patient)))
    click.echo("The patient is erased from the lake, and will be kept out if their rows are sent again.")
    settings = store.settings()
    folder = f"The files in {printable(settings.sites[site].path)}" if site in settings.sites else "The study's files"
    fetched = ", but for those fetched from the server, which are cleared too" if site in settings.fhir else ""
    click.echo(f"{folder} are as they were{fetched}.")


@click.command()
@lake_option
def maintain(lake: str) -> None:
    """Compact the tables, and delete old versions and stray files. `nightly` does this too."""
    _run(lake, "maintain", spark=False)


def _run(location: str, flow: str, *arguments: object, show: str | None = None, spark: bool = True) -> None:
    """Run a flow on an existing lake. Then `show` one site, or all if that is empty, and fail if it had problems."""
    from .reading import print_sites

    lake = existing_lake(location)
    problems = run_flow(lake, f"loading.{flow}", *arguments, spark=spark)
    if show is not None:
        print_sites(lake, show or None)
    fail_on(problems)


COMMANDS = [backfill, nightly, rebuild, release, withdraw, forget, maintain]
