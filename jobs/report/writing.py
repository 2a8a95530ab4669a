"""Writing the report, and the page of one stay."""

from importlib.metadata import version
from pathlib import Path

from ...pipelines.report.chapters import chapters
from ...pipelines.report.counts import SMALLEST, Counts
from ...pipelines.report.drawing import render
from ...pipelines.report.findings import stamp_for
from ...pipelines.report.page import Page
from ...pipelines.report.parts import several
from ...schemas.errors import LungcastError
from ...schemas.locations import place
from ..lake.places import replace_file
from ..lake.store import Lake
from .reading import read_findings, read_overview


def write_report(
    lake: Lake, out: str | None = None, figures: str | None = None, smallest: int = SMALLEST, patients: bool = False
) -> Path:
    confidential = patients or smallest < SMALLEST
    if confidential and not out:
        raise LungcastError(
            "Such a report holds patient data, which `lungcast forget` would not reach. Name a file with --out."
        )
    path = place(out) if out else lake.root / "report.html"
    write_page(report_page(lake, smallest, patients, confidential), path, place(figures) if figures else None)
    return path


def report_page(lake: Lake, smallest: int = SMALLEST, patients: bool = False, confidential: bool = False) -> Page:
    snapshot, settings = lake.snapshot(), lake.settings()
    overview, counts = read_overview(snapshot), Counts(smallest)
    tasks = list(read_findings(snapshot, overview.sites, settings, smallest, patients))
    sites = overview.sites
    size = f"{several(sites.height, 'site')}, {counts(sum(sites['encounters']))} encounters. " * bool(sites.height)
    subtitle = f"{size}Written {overview.now:%Y-%m-%d %H:%M} UTC by Lungcast {version('lungcast')}."
    stamp = stamp_for(sites)
    stamp = "Partly simulated data" if stamp and not all(found.stamp for found in tasks) else stamp
    return Page("Report on data and models", subtitle, chapters(overview, tasks, settings, counts), stamp, confidential)


def write_page(page: Page, path: Path, figures: Path | None = None) -> None:
    """With `figures`, each is also saved there as SVG and PNG."""
    if path.is_dir() or (figures and figures.is_file()):
        raise LungcastError("--out must name a file, and --figures a folder.")
    forms = ("svg", "png") if figures else ("svg",)
    drawn = {key: render(figure, key, stamp, forms) for figure, key, stamp in page.figures()}
    files: dict[Path, str | bytes] = {path: page.html({key: own["svg"] for key, own in drawn.items()})}
    if figures:
        files |= {figures / f"{key}.{form}": content for key, own in drawn.items() for form, content in own.items()}
    for file, content in files.items():
        replace_file(file, content, private=page.confidential)
