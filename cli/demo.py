"""The commands for getting started."""

from pathlib import Path

import click


@click.command()
def setup() -> None:
    """Check for Java and fetch Delta's JARs now, rather than on first use."""
    from ..jobs.java import delta_jars, find_java

    delta_jars(find_java())


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--encounters", default=4000, show_default=True)
@click.option("--hospitals", default=7, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--lake", hidden=True, expose_value=False)
def simulate(folder: Path, encounters: int, hospitals: int, seed: int) -> None:
    """Write simulated raw logs into DIR, one folder per hospital."""
    from ..jobs.simulate import simulate

    name, path = next(iter(simulate(folder, encounters, hospitals, seed).items()))
    click.echo(f"Simulated {encounters:,} encounters. To load the first hospital: lungcast backfill {name} {path}")


COMMANDS = [simulate, setup]
