"""The Survey tab: loads a route, and processes a flight, a run or phone photos into an inventory."""

from __future__ import annotations

from pathlib import Path

from qgis.core import Qgis, QgsRasterLayer
from qgis.PyQt.QtWidgets import QFileDialog, QRadioButton, QWidget

from ..algorithms.provider import open_algorithm_dialog
from ..context import PluginContext, Severity
from ..engine import paths
from ..engine.arguments import format_options
from ..engine.client import Command
from ..engine.process_runner import TaskError
from ..engine.result_text import format_removal_result, format_route_result, format_survey_result
from ..engine.results import InventoryInfo, RouteResult, SurveyResult
from ..settings import read_setting, write_setting
from ..widgets.inputs import (
    INVENTORY_FILE_FILTER,
    PathInput,
    confirm_action,
    create_button,
    create_choice_input,
    create_tool_button,
)
from ..widgets.layouts import (
    ScrollPage,
    add_form_layout,
    create_collapsed_group,
    create_group,
    create_hbox,
    create_vbox,
)
from .input_kinds import InputKind, classify_input
from .onboarding import OnboardingBox, get_sample_inventory
from .route_form import RouteForm
from .run_config_io import RUN_CONFIG_NAME, VIDEO_SUFFIXES
from .run_form import RunDialog
from .training_dialog import TrainingDialog

_SOURCE_DESCRIPTIONS = {
    "drone": "the directory of photos, or a video",
    "vehicle": "the run's directory",
    "handheld": "the directory of phone photos",
}


class SurveyTab(ScrollPage):
    def __init__(self, context: PluginContext) -> None:
        super().__init__()
        self._context = context
        self._routes: list[str] = []
        self.onboarding = OnboardingBox(context)
        self.route = RouteForm(
            context, self._load_route_only, "Gives assets their chainage. Optional for a flight."
        )
        self.flight_radio, self.run_radio = QRadioButton("Drone flight"), QRadioButton("Vehicle run")
        self.handheld_radio = QRadioButton("Phone photos")
        self.photos = PathInput("photos", "GetDirectory", "A directory of photos, or a video")
        self.video_button = create_tool_button(
            "Choose a video", "/mActionFileOpen.svg", self._browse_for_video
        )
        self.terrain = PathInput("terrain", "GetFile", "Optional: a terrain or surface model")
        self.poses = PathInput(None, "GetFile", "Optional: poses, or a video's track")
        self.mark_photos = PathInput("mark_photos", "GetDirectory", "A directory of photos of rolling marks")
        self.mark_table = PathInput(None, "GetFile", "Optional: each photo's track and rail")
        self.run_directory = PathInput("run", "GetDirectory", "The directory of frames or video, and the log")
        self.describe_button = create_button(
            "Describe the run…", "/mActionEditTable.svg", self._edit_run_config
        )
        self.inventory = PathInput(
            "inventory", "SaveFile", "A new or existing GeoPackage", INVENTORY_FILE_FILTER
        )
        self.inventory.setConfirmOverwrite(False)  # an existing inventory is updated, not replaced
        self.process_button = create_button("Process", "/mActionStart.svg", self._process_survey)
        self.options_button = create_button(
            "All options…", "/processingAlgorithm.svg", self._open_all_options
        )
        self.models = PathInput("models", "GetDirectory", "The bundled ones")
        self.training_dialog = TrainingDialog(context, self.models, self)
        self.training_dialog.model_adopted.connect(self.models.set_path)
        self.train_button = create_button("Improve models…", "/histogram.svg", self.training_dialog.show)
        self.surveys = create_choice_input(None, {})
        self.remove_button = create_button(
            "Remove this survey…", "/mActionDeleteSelected.svg", self._remove_survey
        )

        # By the name of the engine's command.
        self._radios = {
            "drone": self.flight_radio,
            "vehicle": self.run_radio,
            "handheld": self.handheld_radio,
        }
        self._sources = {"drone": self.photos, "vehicle": self.run_directory, "handheld": self.mark_photos}
        form_rows = {
            "drone": [
                ("Images", create_hbox(self.photos, self.video_button)),
                ("Terrain", self.terrain),
                ("Poses", self.poses),
            ],
            "vehicle": [("Directory", self.run_directory), ("", self.describe_button)],
            "handheld": [("Photos", self.mark_photos), ("Table", self.mark_table)],
        }
        self._forms = {kind: add_form_layout(QWidget(), rows) for kind, rows in form_rows.items()}
        source_rows = [("", create_vbox(create_vbox(*self._radios.values()), *self._forms.values()))]
        target_rows = [("File", self.inventory), ("", create_hbox(self.process_button, self.options_button))]
        self._surveys_group = create_collapsed_group(
            "Surveys in the inventory", [("", self.surveys), ("", self.remove_button)]
        )
        groups = create_group("Survey", source_rows), create_group("Into the inventory", target_rows)
        models = create_group("Models", [("Directory", self.models), ("", self.train_button)])
        self.set_widgets(self.onboarding, self.route, *groups, models, self._surveys_group)

        self._radios.get(read_setting("kind"), self.flight_radio).setChecked(True)
        for radio in self._radios.values():
            radio.toggled.connect(lambda is_checked: self._update_controls() if is_checked else None)
        self.mark_photos.fileChanged.connect(lambda: self.mark_table.set_path(None))
        self.inventory.fileChanged.connect(self._update_controls)
        self.photos.fileChanged.connect(lambda: self.poses.set_path(None))  # poses belong to one flight
        context.inventory_selected.connect(self._sync_inventory_input)
        context.busy_changed.connect(self._update_controls)
        context.engine_changed.connect(self._update_controls)
        self.show_inventory_info(None)
        self.onboarding.update_visibility()

    def show_inventory_info(self, info: InventoryInfo | None) -> None:
        """Show the routes and surveys of the current inventory. `info` is None while they are unknown."""
        self._routes = info["routes"] if info else []
        self.surveys.clear()
        for survey in info["surveys"] if info else ():
            title = f"{survey['surveyed_on'] or 'No date'}  {survey['name']} ({survey['images']:,} images)"
            self.surveys.addItem(title, survey["survey_id"])
        self._surveys_group.setVisible(self.surveys.count() > 0)
        self._update_controls()

    def add_inputs(self, paths: list[Path]) -> None:
        """Put each of the dropped `paths` into the input that it belongs to."""
        self._context.show_message("")
        try:
            inputs = [classify_input(path) for path in paths]
        except OSError as error:
            self._context.show_message(f"{error.filename} cannot be read: {error.strerror}.", Severity.ERROR)
            return
        kinds = {InputKind.FLIGHT: "drone", InputKind.RUN: "vehicle", InputKind.HANDHELD: "handheld"}
        kinds[InputKind.VIDEO] = "vehicle" if self.run_radio.isChecked() else "drone"
        if len({path for kind, path in inputs if kind in kinds}) > 1:
            self._context.show_message(
                "Drop one survey at a time: one video, or the directory that holds several.", Severity.WARNING
            )
            return
        # The images come first, since changing them clears the poses.
        for kind, path in sorted(inputs, key=lambda item: item[0] not in kinds):
            if kind in kinds:
                is_run_file = kinds[kind] == "vehicle" and path.is_file()
                self._set_input(kinds[kind], self._sources[kinds[kind]], path.parent if is_run_file else path)
            elif kind is InputKind.RASTER:
                is_terrain = QgsRasterLayer(str(path)).bandCount() == 1
                self._set_input("drone", self.terrain if is_terrain else self.photos, path)
            elif kind is InputKind.POSES:
                self._set_input("drone", self.poses, path)
            else:
                self.route.add_file(path, Qgis.GeometryType.Line, Qgis.GeometryType.Point)

    def _set_input(self, kind: str, path_input: PathInput, path: Path) -> None:
        self._radios[kind].setChecked(True)
        path_input.set_path(path)

    def _browse_for_video(self) -> None:
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in VIDEO_SUFFIXES)
        path, _ = QFileDialog.getOpenFileName(
            self, "Drone video", self.photos.filePath(), f"Video ({patterns})"
        )
        if path:
            self.photos.set_path(Path(path))

    def _get_kind(self) -> str:
        return next(kind for kind, radio in self._radios.items() if radio.isChecked())

    def _get_options(self) -> dict[str, Path | None]:
        """Return the values of the selected command's options, except the output."""
        options = {
            "drone": {"dem": self.terrain, "poses": self.poses},
            "handheld": {"table": self.mark_table},
        }.get(self._get_kind(), {})
        return {
            name: path_input.get_path() for name, path_input in {**options, "models": self.models}.items()
        }

    def _sync_inventory_input(self) -> None:
        # The simulated sample must not become the target of a real survey.
        if self._context.inventory not in (None, get_sample_inventory()):
            self.inventory.set_path(self._context.inventory)

    def _update_controls(self) -> None:
        write_setting("kind", self._get_kind())
        for kind, form in self._forms.items():
            form.setVisible(kind == self._get_kind())
        is_ready = not self._context.is_busy and paths.find_engine_program() is not None
        for button in (self.route.load_button, self.describe_button, self.process_button, self.remove_button):
            button.setEnabled(is_ready)
        self.train_button.setEnabled(self._context.inventory is not None)
        self.route.show_routes(self._get_target_routes())

    def _get_target_routes(self) -> list[str]:
        return self._routes if self.inventory.get_path(".gpkg") == self._context.inventory else []

    def _validate_source(self) -> Path | None:
        kind = self._get_kind()
        directory = self._sources[kind].get_path()
        if directory and (directory.exists() if kind == "drone" else directory.is_dir()):
            return directory
        description = _SOURCE_DESCRIPTIONS[kind]
        self._context.show_message(
            f"{directory} was not found. Choose {description}." if directory else f"Choose {description}.",
            Severity.WARNING,
        )
        return None

    def _validate_target(self) -> Path | None:
        path = self.inventory.get_path(".gpkg")
        if path is None:
            self._context.show_message(
                "Choose the inventory's file: a new or an existing GeoPackage.", Severity.WARNING
            )
        return path

    def _process_survey(self) -> None:
        source = self._validate_source()
        inventory = source and self._validate_target()
        if not (source and inventory):
            return
        if self.run_radio.isChecked() and not (source / RUN_CONFIG_NAME).exists():
            self._edit_run_config()
            return
        command = [self._get_kind(), source, *format_options(**self._get_options())]
        if self.route.has_input():
            self.route.start_loading(inventory, lambda route: self._start_survey(command, inventory, route))
        else:
            self._start_survey(command, inventory, None)

    def _start_survey(self, command: Command, inventory: Path, route: RouteResult | None) -> None:
        def show_result(result: SurveyResult) -> None:
            warnings = result["warnings"] + (route["warnings"] if route else [])
            self._context.show_summary(
                format_survey_result(result) + (format_route_result(route) if route else []), warnings
            )
            self._context.survey_finished.emit()

        self._context.start_command(
            "Processing",
            [*command, *format_options(output=inventory)],
            show_result,
            output_inventory=inventory,
        )

    def _load_route_only(self) -> None:
        if inventory := self._validate_target():
            self.route.start_loading(
                inventory,
                lambda route: self._context.show_summary(format_route_result(route), route["warnings"]),
            )

    def _edit_run_config(self) -> None:
        """Open the run dialog.

        A selected route is loaded first, so that its ID and chainage can be checked.
        """
        directory, inventory = self._validate_source(), self.inventory.get_path(".gpkg")

        def open_run_dialog(routes: list[str]) -> None:
            try:
                if directory:
                    RunDialog(self._context, directory, routes, self).open()
            except (TaskError, OSError) as error:
                self._context.show_message(str(error), Severity.ERROR)

        def on_route_loaded(route: RouteResult) -> None:
            self._context.show_summary(format_route_result(route), route["warnings"])
            open_run_dialog([loaded_route["route"] for loaded_route in route["routes"]])

        if directory and inventory and self.route.has_input():
            self.route.start_loading(inventory, on_route_loaded)
        else:
            open_run_dialog(self._get_target_routes())

    def _open_all_options(self) -> None:
        kind = self._get_kind()
        source = {"folder" if kind == "vehicle" else "photos": self._sources[kind].get_path()}
        open_algorithm_dialog(kind, **source, **self._get_options(), output=self.inventory.get_path(".gpkg"))

    def _remove_survey(self) -> None:
        inventory, title = self._context.inventory, self.surveys.currentText()
        if confirm_action(self, f"Remove {title} from the inventory, with the assets that only it observed?"):
            self._context.start_command(
                "Removing the survey",
                ["remove", "--", inventory, self.surveys.currentData()],
                lambda result: self._context.show_summary(format_removal_result(result), []),
                output_inventory=inventory,
            )
