"""The commands for getting started."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .launching import fail_on, run_flow
from .shared import lake_option

if TYPE_CHECKING:
    from ..jobs.lake.store import Lake

_NEXT_QUERY = (
    "SELECT site, count(DISTINCT encounter_id) AS encounters, round(avg(score), 3) AS mean_risk "
    "FROM predictions WHERE target = 'ards_1' AND model = 'gru' GROUP BY site ORDER BY site"
)


@click.command()
@click.option("--encounters", default=4000, show_default=True, help="How many to simulate.")
@lake_option
def demo(lake: str, encounters: int) -> None:
    """Run the whole product on a simulated network of seven hospitals."""
    from ..jobs.demo import stay_to_show
    from ..jobs.lake.store import Lake
    from ..jobs.load.registration import refuse_mixing
    from ..jobs.progress import step

    store = Lake.at(lake)
    refuse_mixing(store, simulated=True)
    problems = run_flow(store, "demo.demo", encounters)
    with step("Writing the report"):
        from ..jobs.report.writing import write_report

        path = write_report(store)
    _print_results(store)
    click.echo("\nAll of this is simulated, and says nothing about real patients. Try next:\n")
    command = shlex.quote("lungcast" if shutil.which("lungcast") else sys.argv[0])
    if stay := stay_to_show(store):
        click.echo(f"  {command} explain --lake {shlex.quote(lake)} {shlex.join(stay)}")
    click.echo(f'  {command} sql --lake {shlex.quote(lake)} "{_NEXT_QUERY}"')
    click.echo(f"\nThe report, to open in a browser:\n{path}")
    fail_on(problems)


def _print_results(lake: "Lake") -> None:
    from ..jobs.models.registry import serving_versions
    from .control import print_standings
    from .models import print_results
    from .reading import print_sites

    print_sites(lake)
    for task in serving_versions(lake.snapshot()):
        click.secho(f"\n== {task} ==", bold=True)
        print_results(lake.root, task)
    print_standings(str(lake.root))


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


COMMANDS = [demo, simulate]
