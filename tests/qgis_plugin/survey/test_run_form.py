import tomllib

from rail_gis.resources import get_resource_directory
from rail_gis.vehicle.run_config import read_run_config

SAMPLE = get_resource_directory("sample_data") / "run"
USER_CONFIG = """\ufeff# measured on the 3rd
Route = 5830
track = "Gleis \\"1\\" ü"
facing = "Rising"
date = "12.05.2026"
colour = { of = ["a", 2.5, true] }

[[tracks]]
name = "3"
km_from = 12.4

[camera]
name = "top"
frames = 'a\\b.mp4'
sees = "fasteners"
start_time = 09:32:54
stereo = { frames = "right.mp4", calibration = "rig.json" }
"""


def test_run_dialog_writes_valid_run_config(run_in_qgis, tmp_path):
    def run_scenario(session, directory):
        panel = session.start_plugin().panel
        survey = panel.survey
        survey.run_radio.click()
        survey.run_directory.setFilePath(directory)
        survey.inventory.setFilePath(f"{directory}/new.gpkg")
        survey.process_button.click()  # opens the dialog, because there is no run.toml
        dialog = session.find_open_dialog(survey)
        (camera,) = dialog.cameras.get_forms()
        messages = []
        for table_form, entered in [
            (dialog.run_form, {"route": "SIM1", "track": "1", "track_offset_m": "2,0", "date": "2026-05-12"}),
            (
                camera,
                {"sees": "web", "side": "field", "rail": "left", "frame_length_m": "0.34", "rows": "10, 90"},
            ),
        ]:
            dialog.run_form.inputs["facing"].set_text("rising")
            for key, text in entered.items():
                table_form.inputs[key].set_text(text)
            session.click_and_wait(dialog.save_button, panel.context)
            messages.append(dialog.message.label.text())
        return messages

    directory = tmp_path / "Fahrt über 1"
    directory.mkdir()
    for name in ("left_field.mp4", "odometry.csv"):
        (directory / name).write_bytes((SAMPLE / name).read_bytes())
    error_message, success_message = run_in_qgis(run_scenario, directory)
    assert "camera 1 sees is missing" in error_message
    assert success_message.startswith("Saved. The files are valid.\nleft_field: ")
    run = read_run_config(directory)
    assert (run.track_offset_m, str(run.date), run.cameras[0].rows) == (2.0, "2026-05-12", (10, 90))
    assert sorted(path.name for path in directory.iterdir()) == ["left_field.mp4", "odometry.csv", "run.toml"]


def test_run_dialog_preserves_and_backs_up_user_config(run_in_qgis, tmp_path):
    def run_scenario(session, directory):
        from pathlib import Path

        from railgis import tomli
        from railgis.survey import run_config_io, run_form

        run_config_io.tomllib = tomli  # as on a Python before 3.11
        context = session.create_context()
        context.start_query = lambda *_: None
        dialog = run_form.RunDialog(context, Path(directory), [], None)
        dialog.save_button.click()
        unchanged_text = Path(directory, "run.toml").read_text("utf-8")
        dialog.cameras.get_forms()[0].inputs["height_m"].set_text("1.2")
        dialog.save_button.click()
        return unchanged_text

    (tmp_path / "run.toml").write_text(USER_CONFIG, "utf-8")
    assert run_in_qgis(run_scenario, tmp_path) == USER_CONFIG
    expected = {key.lower(): value for key, value in tomllib.loads(USER_CONFIG[1:]).items()}
    expected["camera"] = [expected["camera"] | {"height_m": 1.2}]
    assert tomllib.loads((tmp_path / "run.toml").read_text("utf-8")) == expected
    assert (tmp_path / "run.toml.1.bak").read_text("utf-8") == USER_CONFIG[1:]


def test_run_dialog_backs_up_concurrent_edit_and_keeps_non_integers_as_text(run_in_qgis, tmp_path):
    def run_scenario(session, directory):
        from pathlib import Path

        from railgis.survey.run_form import RunDialog

        context, path = session.create_context(), Path(directory, "run.toml")
        context.start_query = lambda *_: None
        dialog = RunDialog(context, Path(directory), ["A"], None)
        dialog.save_button.click()
        path.write_text(path.read_text().replace('"A"', '"B"'))
        dialog.cameras.get_forms()[0].inputs["start_frame"].set_text("1.000")
        dialog.save_button.click()

    directory = tmp_path / "run"
    directory.mkdir()
    run_in_qgis(run_scenario, directory)
    assert tomllib.loads((directory / "run.toml.1.bak").read_text())["route"] == "B"
    assert tomllib.loads((directory / "run.toml").read_text())["camera"] == [{"start_frame": "1.000"}]
