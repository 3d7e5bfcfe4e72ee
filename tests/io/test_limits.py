"""Oversized input is rejected quickly, in a process with a memory limit."""

import io
import json
import re
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import openpyxl
import pytest
import rasterio
from PIL import Image
from rasterio.transform import from_origin

from rail_gis.comparison.register.reader import read_register_file

ROOT = Path(__file__).parents[2]


def build_oversized_image(kind, side=30_000):
    """Return a tiny image whose header declares `side` by `side` pixels."""
    Image.new("RGB", (77, 77)).save(file := io.BytesIO(), kind)
    data = file.getvalue()
    if kind == "PNG":
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    layout = ">H" if kind == "JPEG" else "<I"
    small, large = struct.pack(layout, 77), struct.pack(layout, side)
    return data.replace(small * 2, large * 2) if kind == "JPEG" else data.replace(small, large)


def build_workbook(old=b"", new=b"", **cells):
    book = openpyxl.Workbook()
    for name, value in ({"A1": "id", "B1": "km", "A2": "a", "B2": 12.5} | cells).items():
        book.active[name] = value
    book.save(file := io.BytesIO())
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(changed := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return changed.getvalue()


def build_workbook_with_size(size):
    data = bytearray(build_workbook())
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, size)
    return bytes(data)


OVERSIZED_BYTES = 3 * 10**9  # as a sparse file
MERGED = b'</sheetData><mergeCells><mergeCell ref="C1:XFD1048576"/></mergeCells>'
CASES = {
    **{
        f"{reader}/a.{kind}": (build_oversized_image(kind), "175 megapixels")
        for reader in ("image", "tags")
        for kind in ("JPEG", "PNG", "TIFF", "BMP")
    },
    "image/large.jpg": (OVERSIZED_BYTES, "1000 MB"),
    "ortho/wide.tif": (None, "30 km across"),
    "register/large.csv": (OVERSIZED_BYTES, "150 MB"),
    "register/many rows.csv": (b"id,km\n" + b"a,1\n" * 500_001, "500,000 rows"),
    "register/one line.csv": (140 * 10**6, "no header"),
    "register/long cell.csv": (b"id,km\na," + b"1" * 10**6, "line 2.*1000 characters"),
    "register/large.xlsx": (OVERSIZED_BYTES, "200 MB"),
    "register/packed.xlsx": (build_workbook_with_size(OVERSIZED_BYTES), "unpacks to over 200 MB"),
    "register/stray.xlsx": (build_workbook(XFD1048576="x"), "row 1048576 and column 16384"),
    "register/merged.xlsx": (build_workbook(b"</sheetData>", MERGED), "merges over"),
    "poses/large.csv": (OVERSIZED_BYTES, "1000 MB"),
    "poses/large.mrk": (OVERSIZED_BYTES, "20 MB"),
    "run/run.toml": (OVERSIZED_BYTES, "1 MB"),
    "rules/large.toml": (OVERSIZED_BYTES, "1 MB"),
    "rules/long key.toml": (b"a." * 400_000 + b"a = 1", "line 1.*2000 characters"),
    "rules/nested.toml": (b"a = " + b"[\n" * 5000, "nested too deeply"),
    "catalogue/large.toml": (OVERSIZED_BYTES, "1 MB"),
    "catalogue/long mill.toml": (b"[mills]\n" + b"A" * 1900 + b" = ''", "60 characters"),
    "rig/large.json": (OVERSIZED_BYTES, "1 MB"),
    "coco/large.json": (OVERSIZED_BYTES, "500 MB"),
    "coco/nested.json": (b'{"a":' + b"[" * 10**6, "recursion limit"),
    "mark/long.txt": (b"[DO " * 10**6, "1000 characters"),
    "km/long.txt": (b"1" * 10**6, "too long"),
}


@pytest.fixture(scope="module")
def errors_by_case(tmp_path_factory):
    directory = tmp_path_factory.mktemp("oversized")
    for name, (content, _) in CASES.items():
        (directory / name).parent.mkdir(exist_ok=True)
        with (directory / name).open("wb") as file:
            file.write(content) if isinstance(content, bytes) else file.truncate(content)
    grid = {"crs": "EPSG:25832", "transform": from_origin(500_000, 5_600_000, 0.05, 0.05)}
    storage = {"tiled": True, "blockxsize": 8192, "blockysize": 8192, "sparse_ok": True, "dtype": "uint8"}
    rasterio.open(directory / "ortho/wide.tif", "w", "GTiff", 10**6, 10**6, 1, **grid, **storage).close()
    process = subprocess.run(
        [sys.executable, "-m", "tests.support.read_oversized", directory],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set through /proc and RLIMIT_AS")
@pytest.mark.parametrize("name", CASES)
def test_reader_rejects_oversized_input_quickly_under_memory_limit(errors_by_case, name):
    message, cpu_s = errors_by_case[name]
    assert re.search(CASES[name][1], message)
    assert len(message) < 500
    assert cpu_s < 2


def test_read_register_file_ignores_cells_with_only_formatting(tmp_path):
    last_cell = b'<row r="1048576"><c r="XFD1048576" s="0"/></row></sheetData>'
    (tmp_path / "a.xlsx").write_bytes(build_workbook(b"</sheetData>", last_cell))
    assert read_register_file(tmp_path / "a.xlsx", {}, None, None).get_text_column("km").tolist() == ["12.5"]
