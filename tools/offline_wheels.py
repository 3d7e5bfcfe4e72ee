"""Download the engine's dependencies and build the plugin's ZIP, for an offline installation."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.build_plugin import ROOT, build_zip

# For each system: its name in uv, and the wheels' platform tags.
SYSTEMS = {
    "windows": ("x86_64-pc-windows-msvc", ["win_amd64"]),
    "linux": (
        "x86_64-manylinux_2_28",
        ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 29))],
    ),
    "macos": ("aarch64-apple-darwin", ["macosx_15_0_arm64"]),
}
_MACOS_ENVIRONMENT = {"MACOSX_DEPLOYMENT_TARGET": "15.0"}  # the oldest version with OpenCV wheels


def download_wheels(output_directory: Path, system: str, python_version: str, training: bool) -> None:
    target, tags = SYSTEMS[system]
    common_options = ["--python-version", python_version, "--only-binary", ":all:"]
    with TemporaryDirectory() as temporary_directory:
        pins = Path(temporary_directory, "pins.txt")
        # Resolve with uv: pip evaluates environment markers for the host, not for the target platform.
        resolve_command = [
            "uv",
            "pip",
            "compile",
            ROOT / "pyproject.toml",
            "--python-platform",
            target,
            "--quiet",
            "-o",
            pins,
        ]
        download_command = [
            "pip",
            "download",
            "--no-deps",
            "-r",
            pins,
            "--dest",
            output_directory,
            *(f"--platform={tag}" for tag in tags),
        ]
        for command in (resolve_command + ["--extra=train"] * training, download_command):
            subprocess.run(
                [sys.executable, "-m", *map(str, command), *common_options],
                env=os.environ | _MACOS_ENVIRONMENT,
                check=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.offline_wheels", description=__doc__)
    parser.add_argument(
        "--system", choices=SYSTEMS, default="windows", help="the target system; default: windows"
    )
    parser.add_argument("--python", default="3.15", help="the target Python version; default: 3.15")
    parser.add_argument("--output", type=Path, help="default: dist/wheels-SYSTEM-PYTHON")
    parser.add_argument("--training", action="store_true", help="include the train extra")
    arguments = parser.parse_args()
    wheel_directory = arguments.output or ROOT / "dist" / f"wheels-{arguments.system}-{arguments.python}"
    download_wheels(wheel_directory, arguments.system, arguments.python, arguments.training)
    print(f"Copy {wheel_directory} to the PC, and install {build_zip(wheel_directory).name} from it in QGIS.")
