"""Installer for the private engine. All functions run on a worker thread."""

from __future__ import annotations

import platform
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..engine import paths
from ..engine.client import run_command
from ..engine.input_files import write_text_atomically
from ..engine.process_runner import ProgressMonitor, TaskCancelledError, TaskError, start_process
from .python_discovery import SUPPORTED_VERSIONS, Interpreter, find_interpreters

ENGINE_SIZE_GB = 1.5
TRAINING_SIZE_GB = 7 if platform.system() == "Linux" else 2  # the Linux build includes CUDA
_SYSTEMS = {"Windows": "windows", "Darwin": "macos", "Linux": "linux"}
_PROXY_HINT = "Check the proxy under Settings > Options > Network, or install from a directory of wheels."
_OFFLINE_MESSAGE = f"The download failed: there is no connection to the package index. {_PROXY_HINT}"
# Regular expressions for the installer's output, with their explanations. The first match is used.
_ERROR_PATTERNS = (
    ("No space left|not enough space", "The disk is full. Free some space, and try again."),
    ("failed: 407|Proxy Authentication", f"The proxy rejected the user name or password. {_PROXY_HINT}"),
    ("SOCKS support", "The installer cannot use a SOCKS proxy. Use an HTTP proxy, or install offline."),
    ("ProxyError", f"The proxy could not be reached, or rejected the request. {_PROXY_HINT}"),
    (
        "CERTIFICATE_VERIFY_FAILED|invalid peer certificate",
        "This computer does not trust the server's certificate. If your network inspects traffic, have "
        "its certificate installed, or install from a directory of wheels.",
    ),
    ("NewConnectionError|TimeoutError|NameResolutionError|error sending request", _OFFLINE_MESSAGE),
    ("Long Path support", "A path is too long for Windows. Have long paths enabled, and try again."),
    (
        "Permission denied|Access is denied",
        "A file is in use or protected. Close other QGIS windows, and try again.",
    ),
)


def check_engine(program: Path, monitor: ProgressMonitor) -> None:
    monitor.report_progress("Checking the engine", 0, 0)
    run_command(program, ["mark", "DO 12 54E2"], monitor)


def remove_engine() -> None:
    paths.get_install_marker().unlink(missing_ok=True)
    for name in (paths.get_environment_directory().name, "python", "uv"):
        shutil.rmtree(paths.get_install_directory() / name, ignore_errors=True)


class Installer:
    def __init__(self, proxy: dict[str, str], wheel_directory: Path | None = None) -> None:
        self._proxy, self._wheel_directory = proxy, wheel_directory
        self._is_training_extra = False
        self._monitor = ProgressMonitor()
        self._python_version = SUPPORTED_VERSIONS[0]
        self._log: list[str] = []

    def __call__(self, monitor: ProgressMonitor) -> None:
        self._monitor = monitor
        wheel = self._check_prerequisites(ENGINE_SIZE_GB)
        interpreter = self._select_interpreter()
        remove_engine()
        try:
            self._create_environment(interpreter)
            self._run_pip(paths.get_private_program("python"), wheel)
            check_engine(paths.get_private_program("rail-gis"), monitor)
        except (TaskError, TaskCancelledError):
            remove_engine()
            raise
        digest = (paths.BUNDLED_WHEELS_DIRECTORY / "digest.txt").read_text("utf-8")
        write_text_atomically(paths.get_install_marker(), digest)

    def install_training_extra(self, monitor: ProgressMonitor) -> None:
        """Install the `train` extra. A failure leaves the existing engine installed."""
        self._monitor, self._is_training_extra = monitor, True
        self._python_version = paths.read_private_python_version()
        self._run_pip(
            paths.get_private_program("python"), f"{self._check_prerequisites(TRAINING_SIZE_GB)}[train]"
        )
        paths.get_training_marker().touch()

    def _check_prerequisites(self, required_gb: float) -> Path:
        wheel = next(paths.BUNDLED_WHEELS_DIRECTORY.glob("rail_gis-*.whl"), None)
        if wheel is None:
            raise TaskError(
                "This copy of the plugin contains no engine wheel. Install the plugin from its ZIP."
            )
        if self._wheel_directory and not any(self._wheel_directory.glob("*.whl")):
            raise TaskError(
                f"{self._wheel_directory} contains no wheels (.whl files). {self._format_wheels_hint()}"
            )
        paths.get_install_directory().mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(paths.get_install_directory()).free < required_gb * 1e9:
            raise TaskError(
                f"The engine needs {required_gb} GB in {paths.get_install_directory()}. "
                "Free some space, and try again."
            )
        return wheel

    def _select_interpreter(self) -> Interpreter:
        """Return a supported interpreter or, if there is none, one that can run uv to download one."""
        self._monitor.report_progress("Searching for Python", 0, 0)
        unsupported = []
        for interpreter in find_interpreters(self._monitor):
            if interpreter.version in SUPPORTED_VERSIONS:
                self._python_version = interpreter.version
                return interpreter
            unsupported.append(interpreter)
        if self._monitor.is_cancelled():
            raise TaskCancelledError
        if self._wheel_directory or not unsupported:
            raise TaskError(
                f"The engine needs Python {min(SUPPORTED_VERSIONS)} to {max(SUPPORTED_VERSIONS)}, and none "
                f"was found. Install Python {SUPPORTED_VERSIONS[0]} from python.org, "
                "on Windows for your user only, and try again."
            )
        return unsupported[0]

    def _create_environment(self, interpreter: Interpreter) -> None:
        self._monitor.report_progress("Creating a private environment", 0, 0)
        is_supported = interpreter.version in SUPPORTED_VERSIONS
        directory = (
            paths.get_environment_directory() if is_supported else paths.get_install_directory() / "uv"
        )
        self._run_process([interpreter.path, "-I", "-m", "venv", "--without-pip", directory])
        if interpreter.prelude:
            write_text_atomically(directory / "Lib" / "site-packages" / "qgis_dlls.pth", interpreter.prelude)
        if not is_supported:
            self._download_python(directory)

    def _download_python(self, uv_environment: Path) -> None:
        """Create the engine's environment from a supported Python that uv downloads."""
        self._run_pip(paths.get_environment_program(uv_environment, "python"), "uv")
        self._monitor.report_progress(f"Downloading Python {SUPPORTED_VERSIONS[0]}", 0, 0)
        venv_arguments = [
            "--no-project",
            "--managed-python",
            "--python",
            SUPPORTED_VERSIONS[0],
            paths.get_environment_directory(),
        ]
        self._run_process(
            [paths.get_environment_program(uv_environment, "uv"), "venv", *venv_arguments],
            UV_PYTHON_INSTALL_DIR=str(paths.get_install_directory() / "python"),
            UV_CACHE_DIR=str(uv_environment / "cache"),
            UV_SYSTEM_CERTS="true",
        )

    def _run_pip(self, interpreter: Path, *requirements: object) -> None:
        source = (
            ["--isolated", "--no-index", "--find-links", self._wheel_directory]
            if self._wheel_directory
            else ["--retries=2"]
        )
        pip_options = ["--only-binary=:all:", "--no-compile", "--no-input", "--no-user", "--progress-bar=raw"]
        quiet_options = ["--disable-pip-version-check", "--no-warn-script-location"]
        self._run_process(
            [
                interpreter,
                "-u",
                "-s",
                paths.BUNDLED_WHEELS_DIRECTORY / "pip.zip" / "pip",
                "install",
                *pip_options,
                *quiet_options,
                *source,
                *requirements,
            ]
        )

    def _run_process(self, command: Sequence[object], **variables: str) -> None:
        self._log.clear()
        stage = ""
        with start_process(command, self._monitor, variables=self._proxy | variables) as process:
            for line in process.stdout or ():
                if sizes := re.match(r"Progress (\d+) of (\d+)", line):
                    done_mb, total_mb = (round(int(size) / 1e6) for size in sizes.groups())
                    self._monitor.report_progress(
                        f"{stage} (MB)" if total_mb > 1 else stage, done_mb, total_mb
                    )
                    continue
                self._log.append(re.sub(r"(?<=://)[^/@\s]+@", "****@", line))  # redact credentials
                if stage := _parse_stage(line) or stage:
                    self._monitor.report_progress(stage, 0, 0)
        if self._monitor.is_cancelled():
            raise TaskCancelledError
        if process.returncode:
            log = "".join(self._log).strip()
            summary = "Training was not added" if self._is_training_extra else "The engine was not set up"
            raise TaskError(f"{summary}. {self._explain_failure(log)}", log)

    def _explain_failure(self, log: str) -> str:
        for pattern, explanation in _ERROR_PATTERNS:
            if re.search(pattern, log):
                return explanation
        missing_package = re.search(r"No matching distribution found for ([\w.-]+)", log)
        if missing_package and self._wheel_directory:
            return (
                f"{self._wheel_directory} has no {missing_package[1]} for this computer. "
                f"{self._format_wheels_hint()}"
            )
        if missing_package:
            return (
                f"The package index has no {missing_package[1]} "
                f"for Python {self._python_version} on this system."
            )
        return log.rpartition("\n")[2]

    def _format_wheels_hint(self) -> str:
        system = _SYSTEMS.get(platform.system(), "linux")
        training_flag = " TRAINING=yes" if self._is_training_extra else ""
        return (
            "On a computer with internet, prepare the directory with: "
            f"make wheels SYSTEM={system} FOR_PYTHON={self._python_version}{training_flag}"
        )


def _parse_stage(line: str) -> str | None:
    if line.startswith("Installing collected packages"):
        return "Installing the libraries"
    if download := re.match(r"\s*Downloading (?:\S*/)?([^-\s/]+)-\S+\.whl ", line):
        return f"Downloading {download[1]}"
    if requirement := re.match(r"(?:Collecting |Processing .*[/\\])(\w[\w.]*(?:-[a-z]+)*)", line):
        return f"Collecting {requirement[1]}"
    return None
