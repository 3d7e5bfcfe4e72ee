"""The `calibrate` command."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import JsonOption
from rail_gis.cli.output import run_command

if TYPE_CHECKING:
    from rail_gis.vehicle.stereo.calibration import CalibrationResult


def calibrate_stereo_pair(
    photos: Annotated[
        Path,
        typer.Argument(help="Chessboard photos named like left01.jpg and right01.jpg, or the left ones."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The JSON file to write.")],
    corners: Annotated[
        str, typer.Option(metavar="9x6", help="The board's inner corners, as columns x rows.")
    ],
    square_mm: Annotated[float, typer.Option(help="The side length of one square.")],
    right: Annotated[
        Path | None, typer.Argument(help="The right photos, if they are in another directory.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Calibrate a stereo pair of cameras from photos of a chessboard."""
    run_command(
        lambda progress: rail_gis.calibrate(
            photos,
            output,
            corners=_parse_corner_counts(corners),
            square_mm=square_mm,
            right=right,
            progress=progress,
        ),
        _format_calibration,
        as_json,
    )


def _parse_corner_counts(text: str) -> tuple[int, int]:
    if counts := re.fullmatch(r"\s*(\d{1,3})\s*[x\u00d7*, ]\s*(\d{1,3})\s*", text.lower()):
        return int(counts[1]), int(counts[2])
    raise rail_gis.InputError(f"--corners is {text!r}. Give the board's inner corners like 9x6.")


def _format_calibration(result: CalibrationResult) -> str:
    return "\n".join(
        [
            f"Wrote {result.output} from {result.pairs} pairs",
            f"Baseline {result.baseline_mm} mm",
            f"Focal lengths {result.focal_px[0]} and {result.focal_px[1]} px",
            f"Reprojection error {result.reprojection_px} px",
            f"Median square size error on held-out pairs {result.square_error_mm} mm",
            *(f"Skipped {skip.item}: {skip.reason}" for skip in result.skipped),
        ]
    )
