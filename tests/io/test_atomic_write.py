import errno
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import rail_gis
from rail_gis import InputError, RailGisError
from rail_gis.cli import app
from rail_gis.io.atomic_write import open_staging_directory, write_atomically, write_directory_atomically

KILLED_WRITER = """
import os, pathlib, sys
from rail_gis.io.atomic_write import write_atomically
with write_atomically(pathlib.Path(sys.argv[1])) as path:
    path.write_text("partial")
    os._exit(9)
"""


def write_partially(path, error):
    path.write_text("partial")
    raise error


@pytest.mark.parametrize(
    ("code", "message"),
    [(errno.ENOSPC, "disk is full"), (errno.EROFS, "read-only"), (errno.EACCES, "permission denied")],
)
def test_write_atomically_keeps_old_file_and_names_cause(tmp_path, code, message):
    (output := tmp_path / "a.txt").write_text("old")
    with pytest.raises(RailGisError, match=message) as raised, write_atomically(output) as path:
        write_partially(path, OSError(code, "raw", str(path)))
    assert str(raised.value).startswith(f"{output} ")
    assert (output.read_text(), list(tmp_path.iterdir())) == ("old", [output])


@pytest.mark.parametrize(
    ("name", "message"), [("input.csv", "also an input"), ("i.gpkg", "an inventory"), ("", "a directory")]
)
def test_write_atomically_rejects_input_inventory_and_directory(tmp_path, name, message):
    (tmp_path / "input.csv").write_text("km")
    (tmp_path / "i.gpkg").write_bytes(b"SQLite format 3\0")
    with (
        pytest.raises(InputError, match=message),
        write_atomically(tmp_path / name, [tmp_path / "input.csv"]),
    ):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="It needs POSIX permissions and links")
def test_write_atomically_keeps_link_and_permissions(tmp_path):
    (target := tmp_path / "private.txt").touch(0o600)
    (link := tmp_path / "link.txt").symlink_to(target)
    with write_atomically(link) as path:
        path.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_staging_deletes_directory_of_killed_process_but_not_one_in_use(tmp_path):
    with open_staging_directory(tmp_path / "a.txt") as in_use:
        subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "b.txt"], check=False)
        assert len(list(tmp_path.iterdir())) == 2
        with open_staging_directory(tmp_path / "c.txt"):
            assert in_use.exists()
    assert list(tmp_path.iterdir()) == []


def test_write_directory_atomically_writes_all_or_nothing(tmp_path):
    output_directory = tmp_path / "set"
    with pytest.raises(KeyboardInterrupt), write_directory_atomically(output_directory) as directory:
        write_partially(directory / "a", KeyboardInterrupt())
    assert list(tmp_path.iterdir()) == []
    with write_directory_atomically(output_directory) as directory:
        (directory / "a").touch()
    with pytest.raises(InputError, match="not empty"), write_directory_atomically(output_directory):
        pass
    assert sorted(tmp_path.rglob("*")) == [output_directory, output_directory / "a"]


def test_api_and_command_translate_os_errors(monkeypatch):
    def raise_read_only(path):
        raise OSError(errno.EROFS, "Read-only file system", str(path))

    monkeypatch.setattr("rail_gis.inventory.summary.is_writable", raise_read_only)
    with pytest.raises(
        RailGisError, match=r"^i\.gpkg cannot be written because its file system is read-only"
    ):
        rail_gis.info(Path("i.gpkg"))
    result = CliRunner().invoke(app, ["info", "i.gpkg"])
    assert (result.exit_code, result.stderr[:31]) == (2, "Error: i.gpkg cannot be written")


def test_api_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(rail_gis.info)) is rail_gis.info


def test_version_option_prints_version():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"rail-gis {rail_gis.__version__}\n"
