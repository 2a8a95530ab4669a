"""The commands for getting started."""

import shlex
import shutil
import sys
from pathlib import Path

import click

from ..schemas.errors import LungcastError
from .shared import lake_option

_NEXT_QUERY = (
    "SELECT site, count(DISTINCT encounter_id) AS encounters, round(avg(score), 3) AS mean_risk "
    "FROM predictions WHERE target = 'ards_1' AND model = 'gru' GROUP BY site ORDER BY site"
)


@click.command()
@click.option("--encounters", default=4000, show_default=True, help="How many to simulate.")
@lake_option
def demo(lake: str, encounters: int) -> None:
    """Run the whole product on a simulated network of seven hospitals."""
    from ..jobs.demo import check_demo_lake
    from ..jobs.lake.store import Lake
    from ..jobs.spark import start_early

    store = Lake.at(lake)
    check_demo_lake(store)
    start_early(store.settings().spark)
    from ..flows.demo import demo
    from ..flows.engine import launch
    from .models import print_results
    from .reading import print_sites

    problems = launch(demo, str(store.root), encounters)
    print_sites(store)
    print_results(store.root, "ards")
    click.echo("\nAll of this is simulated, and says nothing about real patients. Try next:\n")
    command = "lungcast" if shutil.which("lungcast") else sys.argv[0]
    click.echo(f'  {shlex.quote(command)} sql --lake {shlex.quote(lake)} "{_NEXT_QUERY}"')
    if problems:
        raise LungcastError("\n".join(problems))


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
@click.option("--days", default=730, show_default=True, help="The length of the period.")
@click.option("--lake", hidden=True, expose_value=False)
def simulate(folder: Path, encounters: int, hospitals: int, seed: int, days: int) -> None:
    """Write simulated raw logs into DIR, one folder per hospital."""
    from ..jobs.simulate import simulate

    name, path = next(iter(simulate(folder, encounters, hospitals, seed, days=days).items()))
    click.echo(f"Done. To load the first hospital: lungcast backfill {name} {shlex.quote(str(path))}")


COMMANDS = [demo, simulate, setup]
