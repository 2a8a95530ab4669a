"""The command that mends a lake whose own files are damaged."""

import click

from .launching import fail_on, run_flow
from .shared import lake_option


@click.command()
@click.option("--lose-rows", is_flag=True, help="Drop damaged files whose rows cannot be made again.")
@lake_option
def repair(lake: str, lose_rows: bool) -> None:
    """Read every table, and mend files that are cut short, damaged or missing."""
    from ..jobs.lake.store import Lake

    fail_on(run_flow(Lake.at(lake), "loading.repair", lose_rows))
    click.echo("The lake is whole.")


COMMANDS = [repair]
