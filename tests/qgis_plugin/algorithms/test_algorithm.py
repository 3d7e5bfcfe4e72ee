import json
import sys
from pathlib import Path

import pytest
import typer

from rail_gis.cli import app
from rail_gis.inventory.repository import read_layer
from rail_gis.resources import get_resource_directory
from rail_gis.vision.model import BUNDLED_MODELS
from tools.plugin_commands import describe_commands

SAMPLE = get_resource_directory("sample_data")
COMMANDS = {command["name"]: command for command in describe_commands()}


def iter_parsed_commands(group, prefix=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iter_parsed_commands(command, (*prefix, name))
        elif not command.hidden:
            yield (*prefix, name), command


def test_describe_commands_covers_every_cli_command_and_option():
    def get_flags(command):
        flags = {flag for option in command.params for flag in getattr(option, "opts", ())}
        return {flag for flag in flags if flag.startswith("--")} - {"--json"}

    parsed = {
        arguments: get_flags(command)
        for arguments, command in iter_parsed_commands(typer.main.get_command(app))
    }
    parsed["route",].remove("--layer")  # the plugin exports a single layer
    assert parsed == {
        tuple(command["subcommand"]): {
            option["flags"][0] for option in command["parameters"] if option["flags"]
        }
        for command in COMMANDS.values()
    }
    assert all(command["help"] for command in COMMANDS.values())


@pytest.mark.parametrize("name", ["demo", "vehicle", "check_run", "frame", "simulate_flight", "simulate_run"])
def test_describe_commands_names_positional_directory_folder(name):
    assert COMMANDS[name]["parameters"][0]["name"] == "folder"


def build_algorithm_inputs(inventory, directory):
    """Return the parameter values of every algorithm, in dependency order."""
    inventory_input = {"INVENTORY": inventory}
    new_inventory, run = directory / "neu ü.gpkg", directory / "run"
    photos = directory / "photos"
    return {
        "route": {
            "LINES": SAMPLE / "route.geojson",
            "OUTPUT": new_inventory,
            "CRS": "EPSG:25832",
            "UNIT": "km",
        },
        "locate": inventory_input | {"ROUTE": "R1", "LONLAT": "600050,5600000 [EPSG:25832]"},
        "mark": {"TEXT": "DO [SL+S] 12 54E2", "DATE": "2026-05-12"},
        "simulate_run": {"FOLDER": run, "LENGTH_M": 10, "BOTH_SIDES": False},
        "check_run": {"FOLDER": run},
        "frame": {"FOLDER": SAMPLE / "run", "IMAGE": "top.mp4#1", "OUTPUT": photos / "frame.png"},
        "detect": {"MODEL": "fasteners", "IMAGES": photos, "OUTPUT": directory / "boxes.json"},
        "evaluate": {"WHAT": "fasteners", "IMAGES": photos, "LABELS": directory / "boxes.json"},
        "calibrate": {"PHOTOS": photos, "CORNERS": "9x6", "SQUARE_MM": 25, "OUTPUT": directory / "rig.json"},
        "drone": {"PHOTOS": SAMPLE / "flight", "OUTPUT": new_inventory, "MASKING": False, "VOTES": 1},
        "vehicle": {"FOLDER": SAMPLE / "run", "OUTPUT": new_inventory},
        "handheld": {"PHOTOS": SAMPLE / "flight", "OUTPUT": new_inventory},
        "demo": {"FOLDER": "TEMPORARY_OUTPUT"},
        "simulate_flight": {"FOLDER": directory / "flight", "MEGAPIXELS": 1, "SEASON": "winter"},
        "train": {
            "MODEL": "fasteners",
            "START": BUNDLED_MODELS / "fasteners.onnx",
            "OUTPUT": directory / "models",
        },
        "info": inventory_input,
        "review": inventory_input | {"LIMIT": 1},
        "decide": inventory_input
        | {
            "ASSET_IDS": "\n".join(read_layer(inventory, "poles")["asset_id"]),
            "ACTION": "edit",
            "SET": "height_m=9",
        },
        "adapt": inventory_input,
        "spot_check": inventory_input | {"SIZE": 2},
        "confirm_sign": inventory_input | {"SIGN": "[SL+S]", "GRADE": "R350HT"},
        "plan": inventory_input | {"BUDGET": 1e5},
        "band": inventory_input,
        "report": inventory_input | {"OUTPUT": "TEMPORARY_OUTPUT"},
        "export": inventory_input
        | {"OUTPUT": directory / "poles.csv", "LAYER": ["poles"], "STATUS": ["confirmed", "review"]},
        "compare": inventory_input
        | {"REGISTER": directory / "poles.csv", "LAYER": "poles", "COLUMN": "owner_id=asset_id\n"},
        "import": inventory_input | {"REGISTER": directory / "poles.csv", "LAYER": "poles"},
        "complete": inventory_input | {"ORDERS": "WO-0001"},
        "labels": inventory_input | {"OUTPUT": directory / "labels", "FORMAT": "coco"},
        "place": inventory_input | {"BOX": "a.jpg,1,1,9,9\nb.jpg,1,1,9,9"},
        "remove": inventory_input | {"SURVEY": "right"},
        "restore": inventory_input | {"DISCARD_CHANGES": True},
    }


def test_algorithms_run_real_engine(run_in_qgis, inventory, tmp_path):
    def run_scenario(session, inputs, slow):
        from concurrent.futures import ThreadPoolExecutor

        import railgis
        from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback, QgsProject
        from qgis.gui import QgsGui, QgsProcessingGui

        class CancellingFeedback(QgsProcessingFeedback):
            def setProgressText(self, _):
                self.cancel()

        plugin = railgis.classFactory(None)
        plugin.initProcessing()
        context, algorithms = QgsProcessingContext(), {}
        context.setProject(QgsProject.instance())
        for name, values in inputs.items():
            algorithm = algorithms[name] = QgsApplication.processingRegistry().createAlgorithmById(
                f"railgis:{name}"
            )
            assert algorithm.checkParameterValues(values, context)[0], name
            for parameter in algorithm.parameterDefinitions():  # round-trip each value through its widget
                kind = QgsProcessingGui.WidgetType.Standard
                wrapper = QgsGui.processingGuiRegistry().createParameterWidgetWrapper(parameter, kind)
                widget = wrapper.createWrappedWidget(context)
                if parameter.name() not in values and parameter.type() != "field":
                    values[parameter.name()] = wrapper.parameterValue()
                widget.deleteLater()

        def run_algorithm(name):
            feedback = CancellingFeedback() if name in slow else QgsProcessingFeedback()
            outputs, succeeded = algorithms[name].run(inputs[name], QgsProcessingContext(), feedback)
            return outputs if succeeded else feedback.textLog().strip().splitlines()[-1]

        with ThreadPoolExecutor(1) as inventory_executor, ThreadPoolExecutor(1) as other_executor:
            futures = {
                name: (inventory_executor if inputs[name].get("INVENTORY") else other_executor).submit(
                    run_algorithm, name
                )
                for name in inputs
            }
        return {name: future.result() for name, future in futures.items()}

    (tmp_path / "photos").mkdir()
    inputs = build_algorithm_inputs(inventory, tmp_path)
    assert set(inputs) == set(COMMANDS), "give each new command its values in build_algorithm_inputs"
    # These are cancelled at their first progress report.
    slow = ["handheld", "demo", "drone", "vehicle", "simulate_flight", "train"]
    results = run_in_qgis(run_scenario, inputs, slow)
    failures = {name: result for name, result in results.items() if isinstance(result, str)}
    # The engine rejects these, because the inventory's surveys have no images.
    for name, expected in {"calibrate": "left01", "place": "no photo 'a.jpg'", "labels": "no labels"}.items():
        assert expected in failures.pop(name)
    assert failures == dict.fromkeys(slow, "Cancelled. No partial result was saved.")
    assert (results["mark"]["STEEL_GRADE"], results["mark"]["YEAR"]) == ("R350HT", 2012)
    assert results["locate"]["KM"] == pytest.approx(12.05, abs=0.001)
    assert results["plan"]["INVENTORY"] == str(inventory)
    assert read_layer(results["route"]["OUTPUT"], "routes").crs == "EPSG:25832"
    assert json.loads(results["review"]["RESULT"])["listed"] == 1
    assert results["decide"]["ASSET_COUNT"] == len(inputs["decide"]["ASSET_IDS"].split())
    assert results["report"]["OUTPUT"].endswith(".html")


def test_algorithm_runs_in_qgis_process(run_in_qgis, plugin_source):
    def run_scenario(_session, plugins, programs):
        import os
        import subprocess

        variables = os.environ | {
            "QGIS_PLUGINPATH": plugins,
            "PATH": os.environ["PATH"] + os.pathsep + programs,
        }
        for arguments in (
            ["plugins", "enable", "railgis"],
            ["run", "railgis:mark", "--json", "--TEXT=THYSSEN 95 UIC 60"],
        ):
            process = subprocess.run(
                ["qgis_process", *arguments], env=variables, capture_output=True, text=True
            )
            assert process.returncode == 0, process.stderr
        return process.stdout

    output = run_in_qgis(run_scenario, plugin_source.parent, Path(sys.executable).parent)
    results = json.loads(output)["results"]
    assert (results["YEAR"], results["PROFILE"]) == (1995, "60E1")
