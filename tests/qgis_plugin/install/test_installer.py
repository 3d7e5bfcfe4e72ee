"""Engine installation with the real pip and a stub wheel without the engine's dependencies."""

import configparser
import os
import shutil
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from zipfile import ZipFile

import pytest

from tools import build_plugin

STUB_ENGINE_SOURCE = 'import helper\ndef main(): print(\'{"event": "result"}\')'


def write_wheel(directory, name, code="", requirement=None):
    directory.mkdir(exist_ok=True)
    dist_info = f"{name}-1.dist-info"
    with ZipFile(directory / f"{name}-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", code)
        requirements = (
            f"Requires-Dist: {requirement}\nProvides-Extra: train\nRequires-Dist: big; extra == 'train'\n"
            if requirement
            else ""
        )
        wheel.writestr(
            f"{dist_info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{requirements}"
        )
        wheel.writestr(f"{dist_info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{dist_info}/RECORD", "")
        if requirement:
            wheel.writestr(f"{dist_info}/entry_points.txt", f"[console_scripts]\nrail-gis = {name}:main\n")


@pytest.fixture(scope="module")
def plugin_zip(tmp_path_factory):
    return build_plugin.build_zip(tmp_path_factory.mktemp("dist"))


@pytest.fixture
def plugin_directory(plugin_zip, tmp_path):
    shutil.unpack_archive(plugin_zip, tmp_path / "plug ins ü")
    bundled_wheels = tmp_path / "plug ins ü" / "railgis" / "install" / "wheels"
    next(bundled_wheels.glob("*.whl")).unlink()
    write_wheel(bundled_wheels, "rail_gis", STUB_ENGINE_SOURCE, requirement="helper")
    return bundled_wheels.parents[1]


@pytest.fixture
def user_environment(user_environment):
    """An environment without rail-gis on the PATH and without pip configuration."""
    inherited = {name: value for name, value in user_environment.items() if not name.startswith("PIP_")}
    path = os.pathsep.join(part for part in os.get_exec_path() if not shutil.which("rail-gis", path=part))
    return inherited | {"PATH": path, "PIP_CONFIG_FILE": os.devnull}


@pytest.fixture
def rejecting_proxy():
    class RejectingHandler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            server.credentials.add(self.headers["Proxy-Authorization"])
            self.send_error(407)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), RejectingHandler) as server:
        server.credentials = set()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_build_zip_matches_plugin_repository_layout(plugin_zip):
    with ZipFile(plugin_zip) as archive:
        names = set(archive.namelist())
        metadata = configparser.ConfigParser()
        metadata.read_string(archive.read("railgis/metadata.txt").decode())
        (wheel,) = (name for name in names if name.endswith(".whl"))
        wheel_files = set(ZipFile(BytesIO(archive.read(wheel))).namelist())
    general = metadata["general"]
    assert {
        f"railgis/{name}" for name in ("__init__.py", "LICENSE", general["icon"], "help/plugin.html")
    } <= names
    assert all(name.startswith("railgis/") and not name.endswith(".pyc") for name in names)
    assert plugin_zip.name == f"railgis-{general['version']}.zip"
    assert {"rail_gis/models/marks.onnx", "rail_gis/sample_data/run/run.toml"} <= wheel_files


def test_engine_dialog_installs_offline_switches_and_removes_engine(
    run_in_qgis, tmp_path, create_stub_engine
):
    def run_scenario(session, directories, existing):
        import shutil
        import sys

        from railgis.engine import paths
        from railgis.install import dialog as engine_dialog

        session.set_engine_program("")
        sys.executable = "/Applications/QGIS.app/Contents/MacOS/QGIS"
        panel = session.start_plugin().panel
        onboarding, states = panel.survey.onboarding, []

        def submit_dialog(method, path=None):
            panel.menu.actions()[0].trigger()
            dialog = session.find_open_dialog(panel)
            if path:
                getattr(dialog, method).click()
                (dialog.wheel_directory_input if method == "offline" else dialog.program_input).setFilePath(
                    path
                )
            message = session.click_and_wait(
                dialog.apply_button if path else dialog.remove_button, panel.context
            )
            states.append([message, str(paths.find_engine_program()), onboarding.install_button.isVisible()])

        for directory in directories:
            submit_dialog("offline", directory)
        for _ in range(2):  # the first attempt has no wheel for the extra
            engine_dialog.install_training_extra(panel.context, lambda: session.messages.append("added"))
            session.wait_until_idle(panel.context)
            states.append(
                [session.messages[-1], str(paths.find_engine_program()), paths.needs_training_extra()]
            )
            shutil.copy(f"{directories[1]}/big-1-py3-none-any.whl", directories[2])
        (paths.BUNDLED_WHEELS_DIRECTORY / "digest.txt").write_text("of a newer plugin")
        states.append(["", str(paths.find_engine_program()), None])
        submit_dialog("existing", existing)
        submit_dialog("remove")
        return states, paths.get_environment_directory().exists()

    write_wheel(tmp_path / "other", "big")
    write_wheel(tmp_path / "whe els ü", "helper")
    existing = create_stub_engine("unused", "pass")
    states, environment_exists = run_in_qgis(
        run_scenario, [tmp_path, tmp_path / "other", tmp_path / "whe els ü"], existing
    )
    private = str(tmp_path / "home/RailGIS/engine/bin/rail-gis")
    expected = [
        ("contains no wheels", "None", True),
        ("has no helper for this computer", "None", True),
        ("The engine is ready", private, False),
        ("TRAINING=yes", private, True),
        ("added", private, False),
        ("", "None", None),
        ("The engine is ready", str(existing), False),
        ("is removed", str(existing), False),
    ]
    for (message, *state), (expected_text, *expected_state) in zip(states, expected, strict=True):
        assert (expected_text in message, state) == (True, expected_state), message
    assert not environment_exists


def test_installer_uses_qgis_proxy_and_reports_authentication_error(run_in_qgis, rejecting_proxy):
    def run_scenario(session, port):
        from qgis.core import QgsApplication, QgsSettings

        session.set_engine_program("")
        proxy = {"Enabled": True, "Type": "HttpProxy", "Host": "127.0.0.1", "Port": port}
        for key, value in (proxy | {"User": "depot\\a", "Password": "p@ss: /word"}).items():
            QgsSettings().setValue(f"proxy/proxy{key}", value)
        logged = []
        QgsApplication.messageLog().messageReceived.connect(lambda text, *_: logged.append(text))
        panel = session.start_plugin().panel
        return session.click_and_wait(panel.survey.onboarding.install_button, panel.context), "\n".join(
            logged
        )

    message, log = run_in_qgis(run_scenario, rejecting_proxy.server_port)
    assert message.startswith("The engine was not set up. The proxy rejected the user name or password.")
    assert rejecting_proxy.credentials == {"Basic " + b64encode(b"depot\\a:p@ss: /word").decode()}
    assert "407" in log
    assert "word" not in log
