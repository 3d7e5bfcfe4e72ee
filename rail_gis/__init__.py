"""Railway asset inventories from drone photos and measuring-vehicle images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rail_gis.errors import InputError as InputError
from rail_gis.errors import InventoryError as InventoryError
from rail_gis.errors import InventoryLockedError as InventoryLockedError
from rail_gis.errors import ModelError as ModelError
from rail_gis.errors import RailGisError as RailGisError
from rail_gis.io.atomic_write import translate_os_errors

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rail_gis.adaptation.pipeline import adapt_models as adapt_models
    from rail_gis.comparison.pipeline import compare as compare
    from rail_gis.demo_pipeline import demo as demo
    from rail_gis.drone.detection.options import Methods as Methods
    from rail_gis.drone.manual_placement import place_boxes as place_boxes
    from rail_gis.drone.pipeline import process_flight as process_flight
    from rail_gis.exporting.pipeline import export as export
    from rail_gis.handheld.mark_reader import read_mark as read_mark
    from rail_gis.handheld.pipeline import process_handheld_photos as process_handheld_photos
    from rail_gis.importing.completion import complete_work_orders as complete_work_orders
    from rail_gis.importing.pipeline import import_register as import_register
    from rail_gis.inventory.recovery import restore as restore
    from rail_gis.inventory.repository import remove_survey as remove_survey
    from rail_gis.inventory.routes import load_routes as load_routes
    from rail_gis.inventory.routes import locate as locate
    from rail_gis.inventory.summary import info as info
    from rail_gis.labeling.pipeline import labels as labels
    from rail_gis.planning.pipeline import plan as plan
    from rail_gis.reporting.band_data import band as band
    from rail_gis.reporting.html_report import report as report
    from rail_gis.review.decisions import record_decisions as record_decisions
    from rail_gis.review.grade_signs import confirm_sign as confirm_sign
    from rail_gis.review.queue import review_queue as review_queue
    from rail_gis.review.spot_checks.error_rates import spot_check as spot_check
    from rail_gis.rolling_marks.parser import parse_mark as parse_mark
    from rail_gis.simulation.aerial.flight import simulate_flight as simulate_flight
    from rail_gis.simulation.vehicle.run import simulate_run as simulate_run
    from rail_gis.training.evaluation.pipeline import evaluate_flight as evaluate_flight
    from rail_gis.training.evaluation.pipeline import evaluate_model as evaluate_model
    from rail_gis.training.pipeline import train as train
    from rail_gis.vehicle.frame_export import save_frame as save_frame
    from rail_gis.vehicle.pipeline import process_run as process_run
    from rail_gis.vehicle.stereo.calibration import calibrate as calibrate
    from rail_gis.vehicle.validation import check_run as check_run
    from rail_gis.vision.prediction import detect as detect

# Loaded on first use, so that the command line starts without the heavy libraries.
_EXPORTS = {
    "Methods": "drone.detection.options",
    "adapt_models": "adaptation.pipeline",
    "band": "reporting.band_data",
    "calibrate": "vehicle.stereo.calibration",
    "check_run": "vehicle.validation",
    "compare": "comparison.pipeline",
    "complete_work_orders": "importing.completion",
    "confirm_sign": "review.grade_signs",
    "demo": "demo_pipeline",
    "detect": "vision.prediction",
    "evaluate_flight": "training.evaluation.pipeline",
    "evaluate_model": "training.evaluation.pipeline",
    "export": "exporting.pipeline",
    "import_register": "importing.pipeline",
    "info": "inventory.summary",
    "labels": "labeling.pipeline",
    "load_routes": "inventory.routes",
    "locate": "inventory.routes",
    "parse_mark": "rolling_marks.parser",
    "place_boxes": "drone.manual_placement",
    "plan": "planning.pipeline",
    "process_flight": "drone.pipeline",
    "process_handheld_photos": "handheld.pipeline",
    "process_run": "vehicle.pipeline",
    "read_mark": "handheld.mark_reader",
    "record_decisions": "review.decisions",
    "remove_survey": "inventory.repository",
    "report": "reporting.html_report",
    "restore": "inventory.recovery",
    "review_queue": "review.queue",
    "save_frame": "vehicle.frame_export",
    "simulate_flight": "simulation.aerial.flight",
    "simulate_run": "simulation.vehicle.run",
    "spot_check": "review.spot_checks.error_rates",
    "train": "training.pipeline",
}
__all__ = ["InputError", "InventoryError", "InventoryLockedError", "ModelError", "RailGisError", *_EXPORTS]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'rail_gis' has no attribute {name!r}")
    exported = getattr(import_module(f"rail_gis.{_EXPORTS[name]}"), name)
    if not isinstance(exported, type):
        exported = translate_os_errors()(exported)
        exported.__module__ = __name__  # pickle finds a function by its module and name
    globals()[name] = exported
    return exported
