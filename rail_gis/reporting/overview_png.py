"""An overview image of an inventory: a plan view, and band diagrams of grade and age."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from rail_gis.array_types import Array
from rail_gis.inventory.qgis_project.styles import Style, read_styles, register_style_functions
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.transaction import open_transaction
from rail_gis.io.atomic_write import write_atomically
from rail_gis.planning.inputs import INTERVAL_COLUMNS
from rail_gis.reporting.band_data import Band, BandSegment, build_band, read_band_inputs
from rail_gis.reporting.map_svg import compute_page_rotation
from rail_gis.reporting.symbology import Symbol, Symbology
from rail_gis.schema.layers import ASSETS, LAYERS

MAP_TITLE = "Rail GIS inventory"
# Joints and rolling marks would hide the rails at this scale.
_PLAN_LAYERS = (
    "routes",
    "photos",
    *(name for name in ASSETS if name not in ("rail_joints", "rolling_marks")),
)
_PLAN_SCALE = 1000  # the map scale whose style rules apply
_BAND_TITLES = {"grade": "Steel grade", "age": "Rail age"}
_MAX_TICK_COUNT = 12
_POINTS_PER_MM = 72 / 25.4
_MARKERS = {
    "square": "s",
    "diamond": "D",
    "equilateral_triangle": "^",
    "hexagon": "h",
    "pentagon": "p",
    "star": "*",
    "cross2": "x",
}
_MIN_LABEL_FRACTION = 0.05  # of a band's length; a shorter segment has no room for its label
_REVIEW_LABEL, _REGISTER_LABEL = "To review", "Only in the register"
_HALOS: dict[str, dict[str, Any]] = {  # drawn behind a segment's bar
    _REVIEW_LABEL: {"facecolor": "#f9b7cf"},
    _REGISTER_LABEL: {"facecolor": "none", "edgecolor": "#777777", "hatch": "||||", "linewidth": 0},
}


@dataclass(frozen=True)
class _LegendEntry:
    """One legend entry of a QML style, with the rows that it draws."""

    label: str
    rows: pd.DataFrame
    properties: dict[str, Any]  # Matplotlib's line or marker properties


def draw_overview_png(inventory: Path, png_path: Path) -> None:
    """Write the image of `inventory` to `png_path`, in the colours and classes of the QGIS styles."""
    defaults = {style.layer: style for style in read_styles() if style.is_default}
    with open_transaction(Path(inventory), write=False) as tables:
        inputs, orders, symbologies = read_band_inputs(tables)
        register_style_functions(tables.db)
        entries = [entry for name in _PLAN_LAYERS for entry in _apply_rules(tables, defaults[name])]
    segments, simulated = inputs.rail_segments, (inputs.surveys["simulated"] == 1).any()
    band_count = len(_BAND_TITLES) if len(segments) else 0
    figure = Figure((13, 3.3 + 2.2 * band_count), dpi=110, layout="constrained")
    title = MAP_TITLE + (", from simulated images" if simulated else "")
    figure.suptitle(title, x=0.01, ha="left", fontsize=15, weight="bold")
    panels = figure.subplots(1 + band_count, squeeze=False, height_ratios=[1.6] + [1] * band_count)[:, 0]
    _draw_plan(panels[0], entries)
    if band_count:
        route_id = segments.groupby("route")["length_m"].sum().idxmax()
        ends_m = segments.loc[segments["route"] == route_id, INTERVAL_COLUMNS].to_numpy()
        band = build_band(inputs, orders, symbologies, inputs.routes[route_id], ends_m.min(), ends_m.max())
        for axes, attribute in zip(panels[1:], _BAND_TITLES, strict=True):
            _draw_band(axes, band, attribute, symbologies)
    with write_atomically(Path(png_path)) as path:
        figure.savefig(path, metadata={"Title": title})


def _apply_rules(tables: Tables, style: Style) -> Iterator[_LegendEntry]:
    for rule in style.list_rules():
        if rule.max_scale >= _PLAN_SCALE:
            rows = tables.read_rows(LAYERS[style.layer], f"geom IS NOT NULL AND ({rule.where})")
            if len(rows):
                yield _LegendEntry(rule.label, rows, _convert_symbol_options(rule.options, 2 + rule.level))


def _convert_symbol_options(option: dict[str, str], order: int) -> dict[str, Any]:
    if "line_color" in option:
        width_mm = float(option["line_width"])
        dashes = [max(float(mm) / width_mm, 0.8) for mm in option.get("customdash", "").split(";") if mm]
        return {
            "zorder": order,
            "color": option["line_color"],
            "linewidth": width_mm * _POINTS_PER_MM,
            "linestyle": (0, tuple(dashes)) if dashes else "solid",
        }
    return {
        "zorder": order + 5,
        "linestyle": "none",
        "marker": _MARKERS.get(option["name"], "o"),
        "markersize": float(option["size"]) * _POINTS_PER_MM * 0.8,
        "markerfacecolor": option["color"],
        "markeredgecolor": option["outline_color"],
        "markeredgewidth": float(option["outline_width"]) * _POINTS_PER_MM,
    }


def _draw_plan(axes: Axes, entries: list[_LegendEntry]) -> None:
    """Draw to scale, rotated so that the assets run from left to right."""
    axes.set_title("Plan, in metres", loc="left")
    if not entries:
        return
    rows = pd.concat([entry.rows for entry in entries])
    assets = rows[rows["asset_id"].notna()] if "asset_id" in rows else rows
    origin, rotation = _compute_plan_transform(assets)
    for entry in entries:
        shapes = shapely.transform(entry.rows["geom"].to_numpy(), lambda xy: (xy - origin) @ rotation)
        if "marker" in entry.properties:
            axes.plot(*shapely.get_coordinates(shapes).T, **entry.properties)
        else:
            axes.add_collection(
                LineCollection([shapely.get_coordinates(s) for s in shapes], **entry.properties)
            )
    xy = (shapely.get_coordinates(assets["geom"].to_numpy()) - origin) @ rotation
    axes.ignore_existing_data_limits = True
    axes.update_datalim([xy.min(axis=0) - 5, xy.max(axis=0) + 5])
    axes.autoscale_view()
    axes.set_aspect("equal", adjustable="datalim")
    arrow = {"arrowstyle": "<-", "shrinkB": 0}
    axes.annotate(
        "N",
        (0.035, 0.84),
        rotation[1] * 22,
        "axes fraction",
        "offset points",
        arrow,
        ha="center",
        va="center",
    )
    handles = {
        entry.label: Line2D([], [], **entry.properties)
        for entry in entries
        if "steel_grade" not in entry.rows
    }
    _draw_legend(axes, handles)


def _compute_plan_transform(rows: pd.DataFrame) -> tuple[Array, Array]:
    """Return an origin, and the (2, 2) rotation that aligns the rows with x, towards increasing km."""
    xy = shapely.get_coordinates(shapely.centroid(rows["geom"].to_numpy()))
    centred, rotation = xy - xy.mean(axis=0), compute_page_rotation(xy)
    measure_m = rows.reindex(columns=["measure_m"])["measure_m"]
    if np.nansum(centred @ rotation[:, 0] * (measure_m - measure_m.mean())) < 0:
        rotation = -rotation
    return xy.mean(axis=0) + (centred @ rotation[:, 0]).min() * rotation[:, 0], rotation


def _draw_band(axes: Axes, band: Band, attribute: str, symbologies: Mapping[str, Symbology]) -> None:
    """Draw the lanes by measure, coloured by `attribute`: `grade`, with the fastener faults, or `age`."""
    length_m, symbology = band.to_m - band.from_m, symbologies[attribute]
    halos = {}
    for y, lane in enumerate(band.lanes):
        for segment in lane.pieces:
            width_m, fill = segment.to_m - segment.from_m, _build_fill(symbology.by_fid[segment.fid])
            axes.barh(y, width_m, 0.22, segment.from_m, **fill)
            for label in _list_halo_labels(segment):
                halos[label] = axes.barh(y, width_m, 0.36, segment.from_m, zorder=0, **_HALOS[label])[0]
            if width_m > _MIN_LABEL_FRACTION * length_m:
                text = segment.format_label(attribute) or "unknown"
                axes.text(
                    segment.from_m + width_m / 2, y - 0.2, text, ha="center", size=8.5, parse_math=False
                )
        for fault in lane.faults if attribute == "grade" else ():
            marker = _MARKERS.get(symbologies["faults"].by_fid[fault.fid].shape, "o")
            axes.plot(fault.measure_m, y + 0.3, marker, color=fault.colour, markersize=7)
    ticks = [tick for tick in band.ticks if tick.every_m >= length_m / _MAX_TICK_COUNT]
    axes.set_xticks([tick.measure_m for tick in ticks], [tick.text for tick in ticks])
    axes.set_yticks(range(len(band.lanes)), [lane.name for lane in band.lanes], parse_math=False)
    axes.set_ylim(len(band.lanes) - 0.45, -0.55)
    axes.set_title(f"{_BAND_TITLES[attribute]} along route {band.route}, by km", loc="left", parse_math=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    _draw_legend(axes, {symbol.label: Patch(**_build_fill(symbol)) for symbol in symbology.legend} | halos)


def _list_halo_labels(segment: BandSegment) -> Iterator[str]:
    if segment.status == "review":
        yield _REVIEW_LABEL
    if segment.origin == "register":
        yield _REGISTER_LABEL


def _build_fill(symbol: Symbol) -> dict[str, Any]:
    hatch = "////" if symbol.shape == "stripes" else None
    return {"facecolor": symbol.colour, "hatch": hatch, "edgecolor": "black", "linewidth": 0.6}


def _draw_legend(axes: Axes, handles: Mapping[str, Any]) -> None:
    legend = axes.legend(
        list(handles.values()), list(handles), loc="upper left", bbox_to_anchor=(1.005, 1.1), fontsize=9
    )
    legend.get_frame().set(facecolor="#ccd2d9", edgecolor="none")  # white symbols need a darker background
