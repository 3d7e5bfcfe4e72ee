import pytest

from rail_gis.errors import RailGisError
from rail_gis.io.tables import read_table


def read_columns(tmp_path, text, encoding="utf-8"):
    (tmp_path / "log.csv").write_bytes(text.encode(encoding))
    columns = {"name": (), "distance_m": ("distance",)}
    table = read_table(tmp_path / "log.csv", columns, required=columns, text=["name"])
    return table.cells["name"].tolist(), table.read_numbers("distance_m").tolist()


@pytest.mark.parametrize(
    "text",
    [
        "name,distance_m\n01,0.5\n02,1234.25\n",
        "\ufeffName;Distance (m)\r\n01;0,5\r\n02;1234,25\r\n",
        'sep=;\nDistance by name, "May\n\nDISTANCE;x;name;;\n0,5;;01;;\n;;;;\n\n1.234,25;;02;;\n',
        "name\tdistance\r01\t0.5\r02\t1 234.25\r",
        'name , distance \n 01 , "0.5"\n02,"1,234.25"',
        'name,distance\n01,"0,5"\n02,"1234,25"\n',
        "Name and distance name\nname, Distance (m)\n01, 0.5\n02, 1234.25",
        "name distance\n01 0.5\n02 1234.25",
        "name;distance" + ";" * 16382 + "\n01;0.5\n02;1234.25",
        "name,distance\n01,0.5,\nname,distance\n02,1234.25,\n",
    ],
    ids=lambda text: text[:30],
)
def test_read_table_gives_same_cells_for_each_dialect(tmp_path, text):
    assert read_columns(tmp_path, text) == (["01", "02"], [0.5, 1234.25])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("name,km\na,1", "line 1: no column distance_m"),
        ("name,distance,distance\na,1,2", "two columns"),
        ("Title\nname,distance\na,1\n\nb,far", "line 5: distance_m 'far' is not a number"),
        ('name,distance\na,999\nb,"1,000"', "line 3.*ambiguous"),
        ("name;distance\na;999\nb;1.200", "line 3.*ambiguous"),
        ("name\tdistance\na\t999\nb\t1,200", "line 3.*ambiguous"),
        ("name;distance\na;999,5\nb;1.200\nc;1.5", "line 3.*ambiguous"),
        ("name;distance\na;12 5", "not a number"),
        ("name,distance\na,0,5\nb,1,5", "line 2.*more cells"),
        ("name,distance\na,0,5,5\n", "more cells"),
        ("name,distance\na,0\nb,1,5,5\n", "more cells"),
    ],
)
def test_read_table_error_names_line_and_cause(tmp_path, text, cause):
    with pytest.raises(RailGisError, match=cause):
        read_columns(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "expected_m"),
    [
        ("km;distance_m\n34,845;480\n34,800;1.200", [480, 1200]),
        ("km;distance_m\n34.845;480\n34.800;1,200", [480, 1200]),
        ("km\tdistance_m\n34.845\t480\n34.800\t1,200", [480, 1200]),
        ('km,distance_m\n"34,845",480\n"34,8",1.200', [480, 1200]),
        ('km,distance_m\n34.845,480\n34.8,"1,200"', [480, 1200]),
        ("km;distance_m\n34.845;480\n34.800;1.200", [480, 1.2]),
        ("km;distance_m\n34,845;480\n34,800;1,200", [480, 1.2]),
        ("km;distance_m\n34.845;999,5\n34.800;1.200", [999.5, 1200]),
        ("km;distance_m\n34.845;1.000.000\n34.800;1.200", [1e6, 1200]),
    ],
)
def test_table_numbers_follow_one_convention_per_file(tmp_path, text, expected_m):
    (tmp_path / "log.csv").write_text(text)
    table = read_table(tmp_path / "log.csv", {"km": (), "distance_m": ()})
    assert table.read_numbers("km").tolist() == [34.845, 34.8]
    assert table.read_numbers("distance_m").tolist() == expected_m
