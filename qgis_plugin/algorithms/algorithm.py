"""Processing algorithm that runs one engine command."""

from __future__ import annotations

import html
import json
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputBoolean,
    QgsProcessingOutputFile,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
)
from qgis.PyQt.QtGui import QIcon

from ..engine.client import run_command
from ..engine.paths import require_engine_program
from ..engine.process_runner import ProgressMonitor, TaskCancelledError, TaskError
from ..widgets.inputs import load_plugin_icon
from . import parameters
from .specs import CommandSpec

_OUTPUT_CLASSES = {
    "flag": QgsProcessingOutputBoolean,
    "number": QgsProcessingOutputNumber,
    "text": QgsProcessingOutputString,
}


class _FeedbackMonitor(ProgressMonitor):
    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self._feedback = feedback
        self._logged_stages: set[str] = set()

    def report_progress(self, stage: str, done: int, total: int) -> None:
        if stage not in self._logged_stages:  # Processing logs every call of setProgressText
            self._logged_stages.add(stage)
            self._feedback.setProgressText(stage)
        self._feedback.setProgress(100 * done / max(total, 1))

    def is_cancelled(self) -> bool:
        return bool(self._feedback.isCanceled())


class CommandAlgorithm(QgsProcessingAlgorithm):  # type: ignore[misc]
    def __init__(self, command: CommandSpec) -> None:
        super().__init__()
        self._command = command

    def createInstance(self) -> CommandAlgorithm:
        return CommandAlgorithm(self._command)

    def name(self) -> str:
        return self._command["name"]

    def displayName(self) -> str:
        return self._command["title"]

    def group(self) -> str:
        return self._command["group"]

    def groupId(self) -> str:
        return self.group().lower().replace(" ", "_")

    def icon(self) -> QIcon:
        return load_plugin_icon()

    def tags(self) -> list[str]:
        return ["rail", "railway", *self._command["subcommand"]]

    def shortDescription(self) -> str:
        return html.escape(self._command["help"][0], quote=False)

    def shortHelpString(self) -> str:
        lines = [html.escape(paragraph, quote=False) for paragraph in self._command["help"]]
        lines += [
            f"<b>{html.escape(option['label'])}</b>: {html.escape(option['help'], quote=False)}"
            for option in self._command["parameters"]
            if option["help"]
        ]
        return "\n".join(
            [*lines, f"In a terminal: <code>rail-gis {' '.join(self._command['subcommand'])}</code>"]
        )

    def initAlgorithm(self, _configuration: Any = None) -> None:
        for option in self._command["parameters"]:
            self.addParameter(parameters.create_parameter(option))
        outputs = {"inventory": "text"} if self._find_inventory_option() else {}
        for name, kind in (outputs | self._command["outputs"]).items():
            if self.outputDefinition(name.upper()) is None:
                output_class = QgsProcessingOutputFile if name == "inventory" else _OUTPUT_CLASSES[kind]
                self.addOutput(output_class(name.upper(), name.replace("_", " ").capitalize()))
        self.addOutput(QgsProcessingOutputString("RESULT", "Full result as JSON"))

    def processAlgorithm(
        self, values: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        with TemporaryDirectory() as temporary_directory:
            try:
                option_values = {
                    option["name"]: parameters.read_parameter_values(
                        option,
                        self.parameterDefinition(option["name"].upper()),
                        values,
                        context,
                        Path(temporary_directory),
                    )
                    for option in self._command["parameters"]
                }
                result = self._run_engine(option_values, feedback)
            except TaskError as error:
                feedback.pushConsoleInfo(error.log)
                raise QgsProcessingException(str(error)) from None
            except TaskCancelledError:
                raise QgsProcessingException("Cancelled. No partial result was saved.") from None
        for warning in result.get("warnings", ()):
            feedback.pushWarning(warning)
        input_values = {name.upper(): values[0] for name, values in option_values.items() if values}
        output_values = (
            input_values
            | {name.upper(): value for name, value in result.items()}
            | {"RESULT": json.dumps(result)}
        )
        output_values |= {
            parameter.name(): input_values.get(parameter.name())
            for parameter in self.destinationParameterDefinitions()
        }
        return {output.name(): output_values.get(output.name()) for output in self.outputDefinitions()}

    def _run_engine(
        self, option_values: dict[str, list[str]], feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        named_arguments, positional_arguments = [], []
        for option in self._command["parameters"]:
            alternative = option.get("alternative")
            if alternative and bool(option_values[option["name"]]) == bool(option_values[alternative]):
                label = self.parameterDefinition(alternative.upper()).description()
                raise QgsProcessingException(f"Give exactly one of “{option['label']}” and “{label}”.")
            arguments = parameters.format_arguments(option, option_values[option["name"]])
            if option["flags"]:
                named_arguments += arguments
            else:
                positional_arguments += arguments
        command = [*self._command["subcommand"], *named_arguments, "--", *positional_arguments]
        feedback.pushCommandInfo(shlex.join(["rail-gis", *command]))
        name = self._find_inventory_option()
        inventory = Path(option_values[name][0]) if name and option_values[name] else None
        result: dict[str, Any] = run_command(
            require_engine_program(), command, _FeedbackMonitor(feedback), inventory
        )
        if result_inventory := result.get("inventory") or inventory:
            self.provider().inventory_used.emit(str(Path(result_inventory).absolute()), name != "inventory")
            result.setdefault("inventory", str(result_inventory))
        return result

    def _find_inventory_option(self) -> str | None:
        options = self._command["parameters"]
        return next((option["name"] for option in options if option["kind"].startswith("inventory")), None)
