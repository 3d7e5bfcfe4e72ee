"""The command that learns from review decisions."""

from typing import TYPE_CHECKING

import rail_gis
from rail_gis.cli.options import InventoryArgument, JsonOption, ModelsOption
from rail_gis.cli.output import run_command

if TYPE_CHECKING:
    from rail_gis.adaptation.pipeline import AdaptationResult


def adapt_models(
    inventory: InventoryArgument, models: ModelsOption = None, as_json: JsonOption = False
) -> None:
    """Learn from your review decisions, and score the undecided assets again."""
    run_command(
        lambda progress: rail_gis.adapt_models(inventory, models=models, progress=progress),
        _format_adaptation,
        as_json,
    )


def _format_adaptation(result: AdaptationResult) -> str:
    lines = []
    for layer in result.layers:
        decisions = ", ".join(f"{count} {name}" for name, count in layer.decisions.items())
        lines += [f"{layer.layer}: {decisions or 'no decision with a thumbnail'}", f"  {layer.explanation}"]
        if layer.adopted:
            lines.append(
                f"  Scored again: {layer.rescored}. With a new condition or status: {layer.changed}."
            )
    if result.snapshot:
        lines.append(f"The state before is in {result.snapshot}")
    return "\n".join(lines) or "No fastener, pole or insulator has a decision. See `rail-gis review`."
