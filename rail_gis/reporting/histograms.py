"""Histograms of rail length by age and by grade."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd

from rail_gis import formatting
from rail_gis.reporting.svg import WIDTH, SvgDrawing, get_fill
from rail_gis.reporting.symbology import Symbol, Symbology

_BIN_YEARS, _OLDEST_YEARS = 5, 60
_LEFT, _ROW = 84.0, 14.0
_WIDTH = WIDTH / 2 - 12

Bar = tuple[str, float, Symbol | None]


def draw_age_histogram(segments: pd.DataFrame, symbology: Symbology) -> SvgDrawing:
    years = (
        (date.today().year - segments["year"].fillna(segments["laid_year"])).clip(0, _OLDEST_YEARS)
        // _BIN_YEARS
        * _BIN_YEARS
    )
    bars = []
    for first in range(0, int(np.nan_to_num(years.max(), nan=-1)) + 1, _BIN_YEARS):
        label = f"{first} to {first + _BIN_YEARS - 1}" if first < _OLDEST_YEARS else f"{first} or more"
        bars.append(_build_bar(label, segments[years == first], symbology))
    bars += [_build_bar("unknown", segments[years.isna()], symbology)] if years.isna().any() else []
    return _draw_bar_chart("Rail by years since rolling", bars)


def draw_grade_histogram(segments: pd.DataFrame, symbology: Symbology) -> SvgDrawing:
    labels = (segments["steel_grade"] + segments["grade_is_sure"].map({True: "", False: "?"})).fillna(
        "unknown"
    )
    return _draw_bar_chart(
        "Rail by steel grade",
        [_build_bar(label, rows, symbology) for label, rows in segments.groupby(labels)],
    )


def _build_bar(label: str, segments: pd.DataFrame, symbology: Symbology) -> Bar:
    symbols = Counter(symbology.by_fid[fid] for fid in segments.index)
    length_m = float((segments["measure_to_m"] - segments["measure_from_m"]).sum())
    return label, length_m, max(symbols, key=symbols.__getitem__, default=None)


def _draw_bar_chart(title: str, bars: Sequence[Bar]) -> SvgDrawing:
    drawing = SvgDrawing(title, 20 + _ROW * len(bars), _WIDTH)
    drawing.add_label(0, 10, title, "strong")
    lengths_m = [length_m for _, length_m, _ in bars]
    for row, (label, length_m, symbol) in enumerate(bars):
        y = 18 + row * _ROW
        drawing.add_label(_LEFT - 6, y + 9, label, "end")
        if symbol and length_m:
            end = _LEFT + length_m / max(lengths_m) * (_WIDTH - _LEFT - 92)
            drawing.add_bar(_LEFT, end, y, _ROW - 3, get_fill(symbol))
            drawing.add_label(
                end + 5, y + 9, f"{formatting.format_length(length_m)}, {length_m / sum(lengths_m):.0%}"
            )
    drawing.add_line([(_LEFT, 16), (_LEFT, drawing.height - 3)], kind="leader")
    return drawing
