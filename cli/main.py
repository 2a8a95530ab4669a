"""The lungcast command. Each command imports what it needs only when it runs, so that help and queries are quick."""

import gc
import io
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import click

from ..jobs.workers import collect_rarely
from ..schemas.errors import describe
from .shared import printable


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="lungcast")
def lungcast() -> None:
    """Turn hospitals' raw EHR logs into validated Delta tables, and train models of respiratory failure on them.

    Start with `lungcast demo`. On your own data the order is backfill, status, train, report, and then nightly.
    This is research software, and no approved medical device.
    """


for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if _module.name not in ("__main__", "main"):
        for _command in getattr(import_module(f".{_module.name}", __package__), "COMMANDS", ()):
            # Left to itself, click cuts a summary off at the edge of the terminal rather than wrapping it.
            _command.short_help = _command.get_short_help_str(limit=200)
            lungcast.add_command(_command)


def main(arguments: list[str] | None = None) -> None:
    collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        lungcast(arguments)
    except Exception as error:
        if os.environ.get("LUNGCAST_DEBUG"):
            raise
        click.echo("\n".join(map(printable, f"Error: {describe(error)}".splitlines())), err=True)
        sys.exit(1)
    finally:
        # Python would spend seconds collecting the libraries' objects on its way out.
        gc.freeze()
