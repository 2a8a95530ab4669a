"""The command that connects a site to its FHIR server."""

from typing import Any

import click

from .loading import backfill
from .shared import lake_option


@click.command()
@click.argument("site")
@click.argument("url")
@click.argument("folder")
@click.option("--client-id", metavar="ID", help="The id under which the server knows this client. Default: no sign-in.")
@click.option("--key-id", metavar="KID", help="The id under which the server knows the public key.")
@click.option("--key-variable", metavar="NAME", help="The variable with the private key. Default: LUNGCAST_FHIR_KEY.")
@click.option("--key-block", metavar="NAME", help="A Prefect Secret block that holds the private key instead.")
@click.option("--export", metavar="PATH", help="The bulk export to run, such as 'Group/ID/$export'. Default: $export.")
@click.option("--timezone", metavar="ZONE", help="The zone of dates, and of times without an offset.")
@click.option("--mapping", metavar="FILE", help="The site's own codes and units. Default: FOLDER/mapping.toml.")
@click.option("--pseudonyms", is_flag=True, help="Hash ids with $LUNGCAST_PSEUDONYM_KEY as files are read.")
@click.option("--change-source", is_flag=True, help="Let a loaded site take another server or folder.")
@lake_option
@click.pass_context
def connect(context: click.Context, lake: str, site: str, folder: str, **options: Any) -> None:
    """Add a site from its FHIR server. This exports the data at URL into FOLDER, and loads it as SITE."""
    from ..jobs.fhir.connecting import connect_site
    from ..jobs.lake.store import Lake
    from ..jobs.load.registration import describe_site

    loading = {name: options.pop(name) for name in ("timezone", "mapping", "pseudonyms")}
    change = options.pop("change_source")
    store = Lake.at(lake)
    connect_site(
        store,
        site,
        describe_site(store, site, folder, format="fhir", change_source=change, **loading),
        change,
        **options,
    )
    context.invoke(backfill, lake=lake, site=site, path=folder)


COMMANDS = [connect]
