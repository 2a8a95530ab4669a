"""The lungcast command. Each command imports what it needs only when it runs, so that help and queries are quick."""

import atexit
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


def main() -> None:
    status = 1
    # Registered first, so it runs after every library's own handler.
    atexit.register(lambda: _leave(status))
    status = run(sys.argv[1:])
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    collect_rarely()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        lungcast(arguments)
    except SystemExit as ending:
        return int(ending.code or 0)
    except Exception as error:
        if os.environ.get("LUNGCAST_DEBUG"):
            raise
        click.echo("\n".join(map(printable, f"Error: {describe(error)}".splitlines())), err=True)
    return 1


def _leave(status: int) -> None:
    """Skip Python's teardown. It takes seconds, and now and then a library's thread crashes a run that succeeded."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
