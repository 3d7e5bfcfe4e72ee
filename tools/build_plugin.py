"""Build the plugin's ZIP: `python -m tools.build_plugin [DIRECTORY]`. The default directory is dist/."""

import hashlib
import json
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from tools.plugin_commands import describe_commands, describe_engine_constants, describe_run_file
from tools.plugin_help import write_help

ROOT = Path(__file__).resolve().parents[1]
PLUGIN_NAME = "railgis"  # `rail_gis` would shadow the engine's package
MAX_BYTES = 25_000_000  # the QGIS plugin repository's limit
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def build_zip(output_directory: Path) -> Path:
    with TemporaryDirectory() as plugins_directory:
        plugin_directory = write_plugin_source(Path(plugins_directory))
        write_bundled_wheels(plugin_directory / "install" / "wheels")
        write_help(ROOT / "docs", plugin_directory / "help")
        base_path = output_directory.resolve() / f"{PLUGIN_NAME}-{PROJECT['version']}"
        path = Path(shutil.make_archive(str(base_path), "zip", plugins_directory, PLUGIN_NAME))
    if path.stat().st_size > MAX_BYTES:
        raise SystemExit(f"{path} exceeds the plugin repository's limit of {MAX_BYTES:,} bytes.")
    return path


def write_plugin_source(plugins_directory: Path) -> Path:
    """Write the plugin, without the engine's wheel and the manual, and return its directory."""
    plugin_directory = plugins_directory / PLUGIN_NAME
    ignored = shutil.ignore_patterns("__pycache__", ".*", "ruff.toml")
    shutil.copytree(ROOT / "qgis_plugin", plugin_directory, ignore=ignored)
    shutil.copy(ROOT / "LICENSE", plugin_directory)
    # QGIS's Python may be older than tomllib.
    shutil.copytree(
        str(distribution("pip").locate_file("pip/_vendor/tomli")), plugin_directory / "tomli", ignore=ignored
    )
    generated_files = {
        "algorithms/commands.json": describe_commands(),
        "data/engine_constants.json": describe_engine_constants(),
        "survey/run_keys.json": describe_run_file(),
    }
    for relative_path, content in generated_files.items():
        (plugin_directory / relative_path).write_text(json.dumps(content, indent=1), "utf-8")
    links = {key.lower(): url for key, url in PROJECT.get("urls", {}).items()}
    with (plugin_directory / "metadata.txt").open("a", encoding="utf-8") as metadata:
        metadata.writelines(
            f"{key}={value}\n" for key, value in {"version": PROJECT["version"], **links}.items()
        )
    return plugin_directory


def write_bundled_wheels(directory: Path) -> None:
    """Write the engine's wheel and pip to `directory`. Some QGIS builds have no pip."""
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(directory)]
    subprocess.run(command, cwd=ROOT, check=True, stderr=subprocess.DEVNULL)
    (wheel,) = directory.glob("*.whl")
    (directory / "digest.txt").write_text(hashlib.sha256(wheel.read_bytes()).hexdigest())
    with ZipFile(directory / "pip.zip", "w", ZIP_DEFLATED) as archive:
        for file in distribution("pip").files or ():
            if file.parts[0] != ".." and file.suffix != ".pyc" and file.name not in ("RECORD", "INSTALLER"):
                archive.write(file.locate(), str(file))


if __name__ == "__main__":
    print(build_zip(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "dist"))
