"""`jobtide crds`."""

from __future__ import annotations

from typing import Annotated

import typer

from jobtide.cli.options import parse_groups


def crds(
    groups: Annotated[
        str,
        typer.Option(help="With commas. Add keda.sh only without KEDA, whose CRDs it replaces."),
    ] = "jobtide.sh",
) -> None:
    """Print the CustomResourceDefinitions."""
    import json

    import yaml

    from jobtide.api.crds import crds as definitions

    # Through JSON, so that parts that are shared are written out and not as YAML aliases.
    documents = json.loads(json.dumps(definitions(parse_groups(groups))))
    typer.echo(yaml.safe_dump_all(documents, sort_keys=False, explicit_start=True), nl=False)
