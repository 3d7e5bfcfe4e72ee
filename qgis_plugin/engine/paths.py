"""Paths of the private engine, and look-up of the `rail-gis` executable."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from qgis.PyQt.QtCore import QStandardPaths

from ..settings import read_setting
from .process_runner import TaskError

# The build writes the engine's wheel and pip here.
BUNDLED_WHEELS_DIRECTORY = Path(__file__).parents[1] / "install" / "wheels"


def get_install_directory() -> Path:
    """Return the private engine's directory. It is outside the QGIS profile, which roams on Windows."""
    data_directory = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(data_directory) / "RailGIS"


def get_environment_directory() -> Path:
    return get_install_directory() / "engine"


def get_private_program(name: str) -> Path:
    return get_environment_program(get_environment_directory(), name)


def get_environment_program(directory: Path, name: str) -> Path:
    return directory / (f"Scripts/{name}.exe" if os.name == "nt" else f"bin/{name}")


def get_install_marker() -> Path:
    """Return the path of the file that holds the installed wheel's digest. The installer writes it last."""
    return get_environment_directory() / "installed.txt"


def is_private_engine_current() -> bool:
    digest = BUNDLED_WHEELS_DIRECTORY / "digest.txt"
    return (
        get_install_marker().is_file()
        and digest.is_file()
        and get_install_marker().read_bytes() == digest.read_bytes()
        and os.path.isdir(_read_venv_setting("home"))  # noqa: PTH112 (a QGIS upgrade may remove it)
    )


def read_private_python_version() -> str:
    return ".".join(_read_venv_setting("version(?:_info)?").split(".")[:2])


def _read_venv_setting(key: str) -> str:
    config_path = get_environment_directory() / "pyvenv.cfg"
    match = re.search(
        rf"(?m)^{key} *= *(.+)", config_path.read_text("utf-8") if config_path.is_file() else ""
    )
    return match[1].strip() if match else ""


def get_training_marker() -> Path:
    return get_environment_directory() / "training.txt"


def needs_training_extra() -> bool:
    """Return whether the private engine is in use and has no `train` extra.

    Other engines are never modified.
    """
    return find_engine_program() == get_private_program("rail-gis") and not get_training_marker().is_file()


def find_engine_program() -> Path | None:
    if configured_program := read_setting("program"):
        return Path(configured_program)
    if is_private_engine_current():
        return get_private_program("rail-gis")
    on_path = shutil.which("rail-gis")
    return Path(on_path) if on_path and not get_install_marker().is_file() else None


def require_engine_program() -> Path:
    program = find_engine_program()
    if program is None:
        raise TaskError("The engine is not set up. Open the Rail GIS panel and click Set up the engine.")
    return program
