"""The command that writes the lake's patients in a standard format."""

import click

from .shared import lake_option


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--format", type=click.Choice(["meds"]), default="meds", expose_value=False, help="Default: meds.")
@click.option("--site", "sites", multiple=True, help="Export only this site. May be repeated.")
@lake_option
def export(lake: str, folder: str, sites: tuple[str, ...]) -> None:
    """Write encounters and events as MEDS, for other tools. DIR is a new folder."""
    from ..jobs.export import export_meds
    from ..jobs.lake.inspection import naming_damage
    from ..jobs.lake.store import Lake
    from ..schemas.locations import place

    with naming_damage(store := Lake.at(lake)):
        subjects, rows = export_meds(store.snapshot(), place(folder), sites)
    click.echo(f"Wrote {rows:,} rows of {subjects:,} patients to {folder}. `forget` does not reach this copy.")


COMMANDS = [export]
