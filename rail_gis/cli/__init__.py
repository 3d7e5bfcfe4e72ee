"""The `rail-gis` command. Each subcommand only parses options, calls the API and prints the result."""

import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from rail_gis import __version__
from rail_gis.cli import (
    adaptation,
    comparison,
    demo,
    drone,
    exporting,
    handheld,
    importing,
    inventory,
    labeling,
    models,
    planning,
    reporting,
    review,
    rolling_marks,
    routes,
    simulation,
    stereo,
    vehicle,
)

# In the order of `--help`.
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.run_demo,
    "drone": drone.process_flight,
    "vehicle": vehicle.process_run,
    "handheld": handheld.process_handheld_photos,
    "check-run": vehicle.check_run,
    "frame": vehicle.save_frame,
    "route": routes.load_routes,
    "locate": routes.locate_position,
    "import": importing.import_register,
    "mark": rolling_marks.parse_mark,
    "review": review.show_review_queue,
    "decide": review.record_decisions,
    "adapt": adaptation.adapt_models,
    "confirm-sign": review.confirm_sign,
    "spot-check": review.run_spot_check,
    "plan": planning.plan_work,
    "complete": importing.complete_work_orders,
    "report": reporting.write_report,
    "band": reporting.show_band,
    "compare": comparison.compare_register,
    "export": exporting.export_inventory,
    "info": inventory.show_info,
    "remove": inventory.remove_survey,
    "restore": inventory.restore_snapshot,
    "calibrate": stereo.calibrate_stereo_pair,
    "labels": labeling.export_labels,
    "place": labeling.place_boxes,
    "detect": models.detect_objects,
    "train": models.train_model,
    "evaluate": models.evaluate_detection,
}

app = typer.Typer(
    help="Railway asset inventories from drone photos and measuring-vehicle images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
for name, function in _COMMANDS.items():
    app.command(name)(function)
simulate = typer.Typer(help="Render a survey, with its ground truth in truth.gpkg.", no_args_is_help=True)
simulate.command("flight")(simulation.simulate_flight)
simulate.command("run")(simulation.simulate_run)
app.add_typer(simulate, name="simulate")


def _print_version(requested: bool) -> None:
    if requested:
        print(f"rail-gis {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _report_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    # XlsxWriter leaves files open on a full disk, and each would repeat the reported error as a traceback.
    if not isinstance(unraisable.exc_value, OSError):
        sys.__unraisablehook__(unraisable)


def main() -> None:
    sys.unraisablehook = _report_unraisable
    # By default SIGTERM skips `finally` blocks, and would leave temporary files and a hot journal.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="rail-gis")
