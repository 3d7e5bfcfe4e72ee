"""Selection of the thumbnails that illustrate a work order."""

import json
from base64 import b64encode
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rail_gis.inventory.storage.tables import Tables
from rail_gis.planning.closed_orders import parse_id_list
from rail_gis.planning.inputs import PRESENT_WHERE_CLAUSE, PlanningInputs
from rail_gis.schema.layers import ASSETS

_MARK_FIELDS = ["asset_id", "route", "track", "rail", "measure_m", "year"]


class Crop(NamedTuple):
    jpeg: str  # in base 64
    caption: str


class CropReader:
    def __init__(self, tables: Tables, inputs: PlanningInputs) -> None:
        self._db = tables.db
        self._segments = inputs.rail_segments.drop_duplicates("asset_id").set_index("asset_id")
        marks = self._db.execute(
            f"SELECT {', '.join(_MARK_FIELDS)} FROM rolling_marks WHERE {PRESENT_WHERE_CLAUSE} "
            "AND presence IS NOT 'missing' AND measure_m IS NOT NULL ORDER BY measure_m"
        )
        self._marks = pd.DataFrame(marks.fetchall(), columns=_MARK_FIELDS, dtype=object).to_numpy()
        self._marks_m = self._marks[:, 4].astype(float)

    def read_for_order(self, order: Any, max_count: int) -> list[Crop]:
        """Return up to `max_count` crops: the latest of each asset or, for rail, one mark per year."""
        asset_ids = parse_id_list(order.asset_ids)
        if order.layer != "rail_segments":
            crops = (self._read_best_crop([asset_id], order.layer) for asset_id in asset_ids[: 3 * max_count])
        else:
            crops = (
                self._read_best_crop(mark_ids, "rolling_marks")
                for mark_ids in self._list_mark_ids(order, asset_ids)
            )
        return list(islice(filter(None, crops), max_count))

    def _list_mark_ids(self, order: Any, segment_ids: list[str]) -> Iterator[list[str]]:
        near = self._marks[slice(*self._marks_m.searchsorted([order.measure_from_m, order.measure_to_m]))]
        near = near[(near[:, 1:4] == [order.route, order.track, order.rail]).all(axis=1)]
        years = self._segments["year"].reindex(segment_ids).dropna()
        # A renewal includes the rail's plugs, whose marks matter only if they are its reason.
        for year in np.unique(years)[: None if order.rule == "repeated_plugs" else 1]:
            yield near[near[:, 5] == year, 0].tolist()

    def _read_best_crop(self, asset_ids: list[str], layer: str) -> Crop | None:
        if layer not in ASSETS:
            return None
        caption = "text" if layer == "rolling_marks" else "km_text"
        row = self._db.execute(
            f"SELECT crop, {caption} FROM observations JOIN surveys USING (survey_id) "
            f"JOIN {layer} USING (asset_id) "
            "WHERE asset_id IN (SELECT value FROM json_each(?)) AND typeof(crop) = 'blob' "
            "ORDER BY surveyed_on DESC, confidence DESC, score DESC LIMIT 1",
            [json.dumps(asset_ids[:50])],
        ).fetchone()
        return row and Crop(b64encode(row[0]).decode(), row[1] or "")
