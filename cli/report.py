"""The commands that show results to people. They start neither Spark nor Prefect."""

import click

from .shared import lake_option, print_table, printable


@click.command()
@click.option("--out", metavar="FILE", help="Where to write it. Default: report.html in the lake.")
@click.option("--figures", metavar="DIR", help="Also save each figure there, as SVG and PNG.")
@click.option("--patients", is_flag=True, help="Draw single patients in attention maps, SHAP plots and phenotypes.")
@click.option(
    "--min-count",
    type=click.IntRange(min=1),
    default=10,
    show_default=True,
    help="Hide smaller counts, and round others to a multiple of this. 1 shows exact counts.",
)
@lake_option
def report(lake: str, out: str | None, figures: str | None, patients: bool, min_count: int) -> None:
    """Write one HTML file on what needs attention, data quality and every study, and print its path."""
    from ..jobs.lake.inspection import naming_damage
    from ..jobs.lake.store import Lake
    from ..jobs.report.writing import write_report

    with naming_damage(store := Lake.at(lake)):
        click.echo(write_report(store, out, figures, min_count, patients))


@click.command()
@click.argument("site")
@click.argument("encounter")
@click.option("--out", metavar="FILE", help="Write it as a page with charts, instead of printing it.")
@lake_option
def explain(lake: str, site: str, encounter: str, out: str | None) -> None:
    """Show one stay's measurements, scores, alerts and main reasons on a timeline."""
    from ..jobs.lake.inspection import naming_damage
    from ..jobs.lake.store import Lake
    from ..jobs.report.stay import read_stay
    from ..pipelines.report.stay import measurements, reasons, timeline

    with naming_damage(store := Lake.at(lake)):
        stay = read_stay(store, site, encounter)
    if out:
        from ..jobs.report.writing import write_page
        from ..pipelines.report.stay_page import stay_page
        from ..schemas.locations import place

        write_page(stay_page(stay), place(out))
        click.echo(place(out))
        return
    click.echo(printable(stay.heading) + " The stay is simulated." * stay.simulated)
    for table in (*measurements(stay), timeline(stay), *reasons(stay)):
        print_table(table.columns, table.rows, table.title)
        click.echo(table.caption)
    if not stay.scores:
        click.echo("\nNo model has scored this stay.")


COMMANDS = [report, explain]
