"""Discovery of Python interpreters. On Windows and macOS, `sys.executable` is QGIS itself."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..engine.process_runner import ProgressMonitor, start_process

# Versions for which the engine and all its dependencies have wheels, in order of preference.
SUPPORTED_VERSIONS = ("3.15", "3.14")
_PROBE = "import sqlite3, ssl, sys, venv; print('Python %d.%d' % sys.version_info[:2])"


@dataclass(frozen=True)
class Interpreter:
    path: Path
    version: str
    prelude: str  # a statement that must run at each interpreter start


def find_interpreters(monitor: ProgressMonitor) -> Iterator[Interpreter]:
    """Yield the usable interpreters, starting with the one bundled with QGIS."""
    # On Windows, the DLLs of the ssl and sqlite3 modules are in the directory of the QGIS executable.
    dll_prelude = (
        f"import os; os.add_dll_directory({str(Path(sys.executable).parent)!a})" if os.name == "nt" else ""
    )
    preludes = dict.fromkeys(_list_qgis_candidates(), dll_prelude) | dict.fromkeys(
        _list_system_candidates(), ""
    )
    for path, prelude in preludes.items():
        if path.is_file() and (version := _probe_version(path, prelude, monitor)):
            yield Interpreter(path, version, prelude)


def _list_qgis_candidates() -> list[Path]:
    prefix, program_directory = Path(sys.base_prefix), Path(sys.executable).parent
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    return [
        prefix / "python.exe",
        prefix / "bin" / name,
        program_directory / name,
        program_directory / "bin" / "python3",
    ]


def _list_system_candidates() -> Iterator[Path]:
    # Skip unversioned `python3`: on Windows and macOS it may be a stub that opens an installer.
    for version in SUPPORTED_VERSIONS:
        name, directory = f"python{version}", f"Python{version.replace('.', '')}"
        if os.name == "nt":
            yield Path(os.environ.get("LOCALAPPDATA", ""), "Programs", "Python", directory, "python.exe")
            yield Path(os.environ.get("PROGRAMFILES", ""), directory, "python.exe")
            continue
        if on_path := shutil.which(name):
            yield Path(on_path)
        yield from (
            Path(program_directory, name) for program_directory in ("/opt/homebrew/bin", "/usr/local/bin")
        )


def _probe_version(path: Path, prelude: str, monitor: ProgressMonitor) -> str | None:
    try:
        with start_process([path, "-I", "-S", "-c", f"{prelude}\n{_PROBE}"], monitor) as process:
            output = process.communicate()[0]
    except OSError:
        return None
    return output.rpartition("Python ")[2].strip() if process.returncode == 0 else None
