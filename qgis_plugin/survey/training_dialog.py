"""Dialog that exports the inventory's decisions as labels and trains models on them."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import cast

from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QPixmap
from qgis.PyQt.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QHeaderView,
    QLabel,
    QSpinBox,
    QTabWidget,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from ..context import PluginContext
from ..engine import paths
from ..engine.arguments import format_options
from ..engine.client import run_command
from ..engine.process_runner import ProgressMonitor, TaskError
from ..engine.result_text import format_title
from ..engine.results import LabelResult, TrainingResult
from ..install.dialog import install_training_extra
from ..install.installer import TRAINING_SIZE_GB
from ..widgets.inputs import PathInput, create_button, create_label
from ..widgets.layouts import ScrollPage, add_form_layout
from ..widgets.status_bar import StatusBar

_INSTRUCTIONS = (
    "What you have confirmed, corrected, rejected or added becomes training data. Each new model "
    "is compared with the current one on held-out locations, and is adopted unless it scores lower."
)
_DOWNLOAD_NOTE = f"The first time, PyTorch is added to the engine: up to {TRAINING_SIZE_GB} GB on disk."


class TrainingDialog(QDialog):  # type: ignore[misc]
    model_adopted = pyqtSignal(object)  # the model directory

    def __init__(self, context: PluginContext, models_input: PathInput, parent: QWidget) -> None:
        super().__init__(parent, windowTitle="Improve models")
        self._context, self._models_input = context, models_input
        self._summary_lines: list[str] = []
        self._status_bar = StatusBar(context)
        self._download_label = create_label(_DOWNLOAD_NOTE)
        self.register = QCheckBox("Also trust the poles of the register last compared")
        self.minutes = QSpinBox(minimum=1, maximum=1440, value=10, suffix=" minutes for each model")
        self.results = QTabWidget(visible=False)
        self.train_button = create_button("Improve", "/mActionStart.svg", self._start_labeling)
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close, rejected=self.close)
        buttons.addButton(self.train_button, QDialogButtonBox.ButtonRole.ActionRole)
        rows = [
            ("", create_label(_INSTRUCTIONS)),
            ("Train", self.minutes),
            ("", self.register),
            ("", self._download_label),
        ]
        layout = QVBoxLayout(self)
        layout.addWidget(add_form_layout(QWidget(), rows))
        layout.addWidget(self.results, 100)
        layout.addStretch(1)
        layout.addWidget(self._status_bar)
        layout.addWidget(buttons)
        self.train_button.setDefault(True)
        self.setMinimumWidth(42 * self.fontMetrics().height())
        for signal in (context.busy_changed, context.inventory_selected, context.engine_changed):
            signal.connect(self._update_controls)
        self._update_controls()

    def showEvent(self, event: object) -> None:
        super().showEvent(event)
        self._status_bar.message.hide()  # the message belongs to an earlier task

    def _update_controls(self) -> None:
        self.train_button.setEnabled(self._context.inventory is not None and not self._context.is_busy)
        self._download_label.setVisible(paths.needs_training_extra())

    def _start_labeling(self) -> None:
        inventory = self._context.inventory
        if inventory is None:
            return
        model_directory = self._models_input.get_path() or inventory.with_name(f"{inventory.stem} models")
        label_directory = (
            inventory.with_name(f"{inventory.stem} labels") / f"{datetime.now():%Y-%m-%d %H.%M.%S}"
        )

        def on_labels_written(result: LabelResult) -> None:
            self._summary_lines = list(result["notes"])
            for index in reversed(range(self.results.count())):
                self.results.widget(index).deleteLater()
                self.results.removeTab(index)
            model_names = [model["model"] for model in result["models"]]
            # Install PyTorch only after labeling has succeeded, because the download is large.
            install_training_extra(
                self._context, lambda: self._train_next_model(model_names, label_directory, model_directory)
            )

        command = [
            "labels",
            inventory,
            *format_options(output=label_directory, models=self._models_input.get_path()),
        ]
        self._context.start_command(
            "Exporting labels", command + ["--register"] * self.register.isChecked(), on_labels_written
        )

    def _train_next_model(self, model_names: list[str], label_directory: Path, model_directory: Path) -> None:
        if not model_names:
            self._context.show_message("\n".join(self._summary_lines))
            return
        name, *remaining_names = model_names
        command = [
            "train",
            name,
            *format_options(output=model_directory, labels=label_directory, minutes=self.minutes.value()),
        ]

        def train_model(monitor: ProgressMonitor) -> TrainingResult | str:
            try:
                return cast("TrainingResult", run_command(paths.require_engine_program(), command, monitor))
            except TaskError as error:  # continue with the remaining models
                return str(error)

        def on_trained(result: TrainingResult | str) -> None:
            self._show_result(name, result)
            if isinstance(result, dict) and result["adopted"]:
                self._summary_lines.append(f"Later surveys use the new {name} model, in {model_directory}.")
                self.model_adopted.emit(model_directory)
            else:
                self._summary_lines.append(f"The {name} model is unchanged.")
            self._train_next_model(remaining_names, label_directory, model_directory)

        self._context.start_task(f"Training the {name} model", train_model, on_trained)

    def _show_result(self, name: str, result: TrainingResult | str) -> None:
        page = ScrollPage()
        if isinstance(result, str):
            page.set_widgets(create_label(result))
        else:
            summary = create_label(
                "\n".join([result["verdict"], f"Scored on {result['scored_on']}.", *result["notes"]])
            )
            page.set_widgets(
                summary, _create_score_table(result["classes"]), self._create_curves_label(result["curves"])
            )
        self.results.setCurrentIndex(self.results.addTab(page, format_title(name)))
        self.results.show()
        self.resize(self.width(), max(self.height(), 40 * self.fontMetrics().height()))

    def _create_curves_label(self, path: str) -> QLabel:
        label, pixmap = QLabel(), QPixmap(path)
        if not pixmap.isNull():
            width = 37 * self.fontMetrics().height()
            label.setPixmap(pixmap.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation))
        return label


def _create_score_table(classes: dict[str, dict[str, float | None]]) -> QTreeWidget:
    table = QTreeWidget(rootIsDecorated=False)
    table.setHeaderLabels(["Class", "Labels", "F1 in use", "F1 new"])
    table.header().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
    for name, score in classes.items():
        f1_texts = ["" if score[key] is None else f"{score[key]:.2f}" for key in ("f1_before", "f1")]
        QTreeWidgetItem(table, [format_title(name), f"{score['labels'] or 0:.0f}", *f1_texts])
    table.setFixedHeight((min(len(classes), 6) + 3) * table.fontMetrics().height())
    return table
