"""Commands that render a simulated survey with ground truth."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import JsonOption
from rail_gis.cli.output import run_command

if TYPE_CHECKING:
    from rail_gis.simulation.output import SimulationResult


DirectoryArgument = Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same survey.")]
LengthOption = Annotated[float, typer.Option(min=10, help="The length of line to survey.")]
LaterOption = Annotated[
    bool, typer.Option("--later", help="The same railway a year later, with known changes.")
]


def simulate_flight(
    directory: DirectoryArgument,
    seed: SeedOption = 0,
    length_m: LengthOption = 130,
    megapixels: Annotated[float, typer.Option(min=1, max=100, help="The size of the photos.")] = 12,
    height_m: Annotated[float, typer.Option(min=15, max=150, help="The height above the track.")] = 35,
    pitch_deg: Annotated[float, typer.Option(min=-90, max=-25, help="-90 looks straight down.")] = -45,
    step_m: Annotated[
        float | None, typer.Option(min=1, help="The distance between photos. Default: height / 3.5.")
    ] = None,
    season: Annotated[str | None, typer.Option(help="spring, summer, autumn or winter.")] = None,
    mast: Annotated[
        str | None, typer.Option(help="lattice, ladder, H-beam, concrete, timber or banded.")
    ] = None,
    backgrounds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Aerial photos to use as ground beside the line.")
    ] = None,
    later: LaterOption = False,
    gnss_bias_m: Annotated[
        float, typer.Option(min=0, max=50, help="A GNSS error common to all positions.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Render a drone's photos of an electrified line."""
    run_command(
        lambda progress: rail_gis.simulate_flight(
            directory,
            seed,
            length_m=length_m,
            megapixels=megapixels,
            height_m=height_m,
            pitch_deg=pitch_deg,
            step_m=step_m,
            season=season,
            mast=mast,
            backgrounds=backgrounds,
            later=later,
            gnss_bias_m=gnss_bias_m,
            progress=progress,
        ),
        _format_simulation,
        as_json,
    )


def simulate_run(
    directory: DirectoryArgument,
    seed: SeedOption = 0,
    length_m: LengthOption = 100,
    both_sides: Annotated[
        bool, typer.Option("--both-sides/--field-side", help="Which sides of each rail are recorded.")
    ] = True,
    later: LaterOption = False,
    next_track: Annotated[bool, typer.Option("--next-track", help="Run on the line's other track.")] = False,
    odometry_offset_m: Annotated[
        float, typer.Option(min=-50, max=50, help="Added to every chainage in the log.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Render a measuring vehicle's frames and its odometry log."""
    run_command(
        lambda progress: rail_gis.simulate_run(
            directory,
            seed,
            length_m=length_m,
            both_sides=both_sides,
            later=later,
            next_track=next_track,
            odometry_offset_m=odometry_offset_m,
            progress=progress,
        ),
        _format_simulation,
        as_json,
    )


def _format_simulation(result: SimulationResult) -> str:
    truth = ", ".join(f"{count} {layer.replace('_', ' ')}" for layer, count in result.truth.items())
    return f"{result.images} simulated images in {result.folder}, showing {truth}"
