"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from rail_gis.geo.linear_referencing.notation import Unit

InventoryArgument = Annotated[Path, typer.Argument(metavar="INV", help="The inventory.")]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print JSON lines: progress first, the result last.")
]
OutputInventoryOption = Annotated[
    Path, typer.Option("--output", "-o", metavar="INV", help="The inventory, new or existing.")
]
ModelsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A directory of models that replace the bundled ones.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers process the images.")
]
UnitOption = Annotated[Unit | None, typer.Option(help="The unit of a chainage that has none. Default: km.")]


def parse_assignments(assignments: list[str] | None, option: str, example: str) -> dict[str, str]:
    """Parse the `NAME=VALUE` arguments of the repeatable `option`. An error message quotes `example`."""
    parts = [assignment.partition("=") for assignment in assignments or ()]
    if not all(separator for _, separator, _ in parts):
        raise typer.BadParameter(f"write it as {example}.", param_hint=option)
    return {name.strip(): value.strip() for name, _, value in parts}
