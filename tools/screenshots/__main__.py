"""Start QGIS Desktop under Xvfb with an empty profile, and run a file of steps in it."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image

from tools.build_plugin import ROOT, build_zip

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# Disable the news feed and update checks.
_PROFILE = r"""[core]
NewsFeed\httpsfeedqgisorg\disabled=true
[app]
news-feed\items\httpsfeedqgisorg\disabled=true
[qgis]
checkVersion=false
[plugins]
automatically-check-for-updates=false
"""


def run_steps(qgis: str, steps_path: Path, home_directory: Path, engine: str) -> None:
    profile = home_directory / ".profiles" / "profiles" / "default" / "QGIS"
    profile.mkdir(parents=True)
    (profile / "QGIS3.ini").write_text(f"{_PROFILE}[rail_gis]\nprogram={engine}\n")
    shutil.copytree(ROOT / "sample_data", home_directory / "Surveys")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    variables |= {
        "HOME": str(home_directory),
        "PATH": os.pathsep.join(
            directory for directory in os.get_exec_path() if not shutil.which("rail-gis", path=directory)
        ),
        "SCREENSHOT_ZIP": str(build_zip(home_directory)),
        "SCREENSHOT_STEPS": str(steps_path.resolve()),
        "PYTHONPATH": str(ROOT),
    }
    (home_directory / "start.py").write_text(
        "from tools.screenshots import gui_driver\ngui_driver.start_driver()\n"
    )
    xvfb_command = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1440x900x24 -dpi 96"]
    qgis_arguments = [
        "--nologo",
        "--noversioncheck",
        "--profiles-path",
        f"{home_directory}/.profiles",
        "--code",
        f"{home_directory}/start.py",
    ]
    subprocess.run(
        [*xvfb_command, *shlex.split(qgis), *qgis_arguments],
        env=variables,
        cwd=home_directory,
        check=True,
        timeout=900,
    )


def quantize_images(input_directory: Path, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    for path in input_directory.glob("*.png"):
        quantized = Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
        quantized.save(output_directory / path.name, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.screenshots", description=__doc__)
    parser.add_argument("--qgis", default="qgis", help="the command that starts QGIS Desktop")
    parser.add_argument("--steps", type=Path, default=_PACKAGE_DIRECTORY / "steps.py")
    parser.add_argument(
        "--home",
        type=Path,
        default=Path("/var/tmp/user"),
        help="a new directory; it shows in the screenshots",
    )
    parser.add_argument("--engine", default="", help="an installed rail-gis, to skip the installation")
    parser.add_argument("--output", type=Path, default=ROOT / "docs" / "images")
    arguments = parser.parse_args()
    if arguments.home.exists():
        sys.exit(f"{arguments.home} exists. Give a new directory: it is deleted afterwards.")
    try:
        run_steps(arguments.qgis, arguments.steps, arguments.home, arguments.engine)
    finally:
        quantize_images(arguments.home, arguments.output)
        shutil.rmtree(arguments.home, ignore_errors=True)
