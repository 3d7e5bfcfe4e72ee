"""Find a Python interpreter with QGIS for the tests. Run as a script, install one if there is none.

Search order: the command in RAIL_GIS_QGIS_PYTHON, an installed QGIS, the environment in `.qgis/`.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

ENVIRONMENT = Path(__file__).resolve().parents[1] / ".qgis"
NOT_FOUND = (
    "QGIS 3.34 or later was not found. Install it, or install micromamba and run `make test`, "
    "or set RAIL_GIS_QGIS_PYTHON to the command that starts its Python"
)
_CANDIDATE_PROGRAMS = (
    "/usr/bin/python3",
    "python3",
    "/Applications/QGIS.app/Contents/MacOS/bin/python3",
    "/Applications/QGIS-LTR.app/Contents/MacOS/bin/python3",
    "python-qgis.bat",
    "python-qgis-ltr.bat",
)
_PROBE = "from qgis.core import Qgis; assert Qgis.QGIS_VERSION_INT >= 33400"


def find_qgis_command() -> list[str] | None:
    """Return the command that starts the QGIS interpreter, or None."""
    if configured := os.environ.get("RAIL_GIS_QGIS_PYTHON"):
        return shlex.split(configured)
    commands = [[program] for program in _CANDIDATE_PROGRAMS]
    if ENVIRONMENT.is_dir():
        commands.append(["micromamba", "run", "--prefix", str(ENVIRONMENT), "python"])
    return next(filter(_has_qgis, commands), None)


def _has_qgis(command: list[str]) -> bool:
    if not shutil.which(command[0]):
        return False
    return subprocess.run([*command, "-c", _PROBE], capture_output=True).returncode == 0


def install_if_needed() -> None:
    if not find_qgis_command() and shutil.which("micromamba"):
        print(f"Installing QGIS 3.44 from conda-forge into {ENVIRONMENT}, for the tests.", flush=True)
        micromamba_options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            ["micromamba", "create", *micromamba_options, "--prefix", str(ENVIRONMENT), "qgis=3.44"]
        )


if __name__ == "__main__":
    install_if_needed()
