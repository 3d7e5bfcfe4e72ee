"""Commands that create training labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption, ModelsOption
from rail_gis.cli.output import run_command

if TYPE_CHECKING:
    from rail_gis.drone.manual_placement import PlacedAsset
    from rail_gis.labeling.pipeline import LabelsResult


def export_labels(
    inventory: InventoryArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty directory.")],
    model: Annotated[
        str | None, typer.Option(help="Only for structures, components, fasteners or marks.")
    ] = None,
    format: Annotated[str, typer.Option(help="yolo or coco.")] = "yolo",
    register: Annotated[
        bool, typer.Option("--register", help="Trust the poles of the register that `compare` last read.")
    ] = False,
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Convert an inventory's decisions into data sets for `train --labels`."""
    run_command(
        lambda progress: rail_gis.labels(
            inventory, output, model=model, format=format, register=register, models=models, progress=progress
        ),
        _format_labels,
        as_json,
    )


def place_boxes(
    inventory: InventoryArgument,
    box: Annotated[
        list[str],
        typer.Option(metavar="PHOTO,LEFT,TOP,RIGHT,BOTTOM", help="A box in stored pixels. Give two or more."),
    ],
    kind: Annotated[str, typer.Option(help="pole, insulator, or a kind of equipment.")] = "pole",
    survey: Annotated[str | None, typer.Option(metavar="ID", help="The photos' flight.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Locate an asset from its bounding boxes in two or more photos."""
    boxes = [_parse_box(text) for text in box]
    run_command(
        lambda _: rail_gis.place_boxes(inventory, boxes, kind=kind, survey=survey), _format_position, as_json
    )


def _parse_box(text: str) -> tuple[str, list[float]]:
    try:
        name, left, top, right, bottom = text.rsplit(",", 4)
        return name.strip(), [float(left), float(top), float(right), float(bottom)]
    except ValueError as error:
        raise typer.BadParameter("write it like DJI_0012.JPG,410,220,452,640.", param_hint="--box") from error


def _format_labels(result: LabelsResult) -> str:
    lines = [f"Wrote {result.folder}"]
    for model in result.models:
        basis = f"from {model.decisions} decisions" if model.decisions else "from agreement between marks"
        lines.append(
            f"  {model.model}: {sum(model.labels.values())} labels in {sum(model.images.values())} images "
            f"{basis}; {model.images['val']} images are held out"
        )
    return "\n".join([*lines, *(f"Note: {note}" for note in result.notes)])


def _format_position(result: PlacedAsset) -> str:
    height = f", {result.height_m} m tall" if result.height_m else ""
    return f"{result.x} {result.y} {result.z}, within {result.accuracy_m} m{height}"
