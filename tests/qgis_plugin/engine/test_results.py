"""The plugin's result types must describe what the engine's dataclasses serialize to."""

import dataclasses
from types import UnionType
from typing import Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

import rail_gis
from qgis_plugin.engine import results

RESULT_TYPES = {
    "band": results.BandResult,
    "check_run": results.RunCheckResult,
    "compare": results.ComparisonResult,
    "complete_work_orders": results.CompletionResult,
    "confirm_sign": results.SignResult,
    "demo": results.DemoResult,
    "export": results.ExportResult,
    "import_register": results.ImportResult,
    "info": results.InventoryInfo,
    "labels": results.LabelResult,
    "load_routes": results.RouteResult,
    "locate": results.LocateResult,
    "place_boxes": results.LocalizationResult,
    "plan": results.PlanResult,
    "process_flight": results.SurveyResult,
    "process_run": results.SurveyResult,
    "remove_survey": results.RemovalResult,
    "report": results.ReportResult,
    "review_queue": results.ReviewResult,
    "spot_check": results.SpotCheckResult,
    "train": results.TrainingResult,
}


def find_mismatches(engine_type, plugin_type, path):
    """Return the paths at which a JSON value of `engine_type` may not be an instance of `plugin_type`."""
    if isinstance(engine_type, TypeAliasType):
        engine_type = engine_type.__value__
    origin, arguments = get_origin(engine_type), get_args(engine_type)
    if origin in (Union, UnionType, Literal):
        members = map(type, arguments) if origin is Literal else arguments
        return [mismatch for member in members for mismatch in find_mismatches(member, plugin_type, path)]
    if get_origin(plugin_type) in (Union, UnionType):
        matches = (not find_mismatches(engine_type, member, path) for member in get_args(plugin_type))
        return [] if any(matches) else [path]
    if is_typeddict(plugin_type) and dataclasses.is_dataclass(engine_type):
        fields = get_type_hints(engine_type)
        return [
            mismatch
            for name, field_type in get_type_hints(plugin_type).items()
            for mismatch in find_mismatches(fields.get(name), field_type, f"{path}.{name}")
        ]
    if origin and origin is get_origin(plugin_type):
        return find_mismatches(arguments[-1], get_args(plugin_type)[-1], f"{path}[]")
    return [] if engine_type is plugin_type else [path]


@pytest.mark.parametrize("function_name", RESULT_TYPES)
def test_result_type_matches_engine_dataclass(function_name):
    engine_type = get_type_hints(getattr(rail_gis, function_name))["return"]
    assert find_mismatches(engine_type, RESULT_TYPES[function_name], function_name) == []


def test_find_mismatches_reports_missing_and_nullable_fields():
    engine_type = dataclasses.make_dataclass("Location", [("lon", float | None)])
    assert find_mismatches(engine_type, results.LocateResult, "locate") == ["locate.lon", "locate.lat"]
