"""Validating a survey's frames against the schema, and converting them to table rows."""

import json
import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import chain
from typing import IO, Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.route import Route, routes_to_frame
from rail_gis.inventory.assets.addressing import compute_address_fields
from rail_gis.inventory.linking.sighting_history import select_linking_columns
from rail_gis.inventory.storage.tables import (
    BATCH_ROW_COUNT,
    coerce_column_types,
    extract_point_coordinates,
    intern_text_columns,
)
from rail_gis.schema.layers import ASSETS, COVERAGE, OBSERVATIONS, ROUTES, SURVEYS, Layer
from rail_gis.survey import RECORDED_LAYER, Survey, SurveyChunk

_STRIP_HALF_WIDTH_M = 0.4  # of a covered interval's polygon
_ADDRESS_COLUMNS = [
    "route",
    "km",
    "km_text",
    "measure_m",
    "offset_m",
    "km_from",
    "measure_from_m",
    "length_m",
]


class StagedSurvey:
    """A validated survey, buffered in `staging_file`. Only the columns for linking stay in memory.

    Sightings are numbered consecutively per layer, and `key` and `pole_key` refer to these numbers.
    """

    def __init__(self, survey: Survey, routes: Mapping[str, Route], staging_file: IO[bytes]) -> None:
        self.survey, self._routes, self._staging_file = survey, routes, staging_file
        self._digest, self._batch_count = sha256(), 0
        self.counts: dict[str, int] = defaultdict(int)
        self._linking_frames: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self._coverage: list[pd.DataFrame] = []
        pending: dict[str, list[pd.DataFrame]] = defaultdict(list)
        for chunk in chain(
            survey.chunks, [SurveyChunk(survey.sightings, survey.observations, survey.coverage)]
        ):
            for name, rows in self._renumber_chunk(chunk):
                pending[name].append(rows)
                if sum(map(len, pending[name])) >= BATCH_ROW_COUNT:
                    self._stage_rows(name, pending.pop(name))
        for name, frames in pending.items():
            self._stage_rows(name, frames)
        areas = _build_coverage_rows(_concatenate_frames(self._coverage), survey.survey_id)
        self.coverage = areas[areas["layer"] != RECORDED_LAYER]
        self._outline = to_multipolygons(np.array([shapely.union_all(areas["geom"].to_numpy())]))
        self.warnings = [*survey.warnings, *_warn_skipped_images(survey)]

    def get_linking_tables(self) -> dict[str, pd.DataFrame]:
        return {name: pd.concat(self._linking_frames.pop(name)) for name in list(self._linking_frames)}

    def iter_batches(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield (layer name, rows) for the asset layers and `observations`, without empty columns."""
        self._staging_file.seek(0)
        for _ in range(self._batch_count):
            name, rows, geometries = pickle.load(self._staging_file)
            if geometries is not None:
                rows["geom"] = (
                    shapely.from_wkb(geometries) if geometries.dtype == object else shapely.points(geometries)
                )
            yield name, rows

    def build_survey_row(self) -> pd.DataFrame:
        """Build the row of `surveys`. Its `digest` is independent of the images' directory."""
        survey = self.survey
        row = {
            "survey_id": survey.survey_id,
            "kind": survey.kind,
            "surveyed_on": survey.surveyed_on and survey.surveyed_on.isoformat(),
            "images": survey.images,
            "height_datum": survey.height_datum,
            "models": json.dumps(survey.models, sort_keys=True),
            "simulated": survey.simulated,
            "warnings": "\n".join(self.warnings) or None,
        }
        digest = self._digest.copy()
        digest.update(repr([row, survey.skipped, sorted(self.counts)]).encode())
        for frame in (self.coverage, pd.DataFrame(survey.photos).rename(columns={"geometry": "geom"})):
            geometries = np.asarray(frame.get("geom", []), object)
            _update_digest(digest, frame.drop(columns="geom", errors="ignore"), shapely.to_wkb(geometries))
        row |= {"name": survey.name, "source": survey.source, "digest": digest.hexdigest()}
        return coerce_column_types(SURVEYS, pd.DataFrame([row]).assign(geom=self._outline))

    def _renumber_chunk(self, chunk: SurveyChunk) -> Iterator[tuple[str, pd.DataFrame]]:
        _check_chunk(chunk)
        keys = {
            name: pd.Series(np.arange(len(rows)) + self.counts[name], rows.index)
            for name, rows in chunk.sightings.items()
        }
        for name in (name for name in ASSETS if name in keys):
            rows = pd.DataFrame(chunk.sightings[name]).set_axis(keys[name].to_numpy())
            if "pole_key" in rows:
                rows["pole_key"] = rows["pole_key"].map(keys.get("poles", {}))
            self.counts[name] += len(rows)
            yield name, rows
        for name, rows in chunk.observations.groupby("layer") if len(chunk.observations) else ():
            yield OBSERVATIONS.name, rows.assign(key=keys[name].loc[rows["key"]].to_numpy())
        if chunk.coverage is not None:
            self._coverage.append(pd.DataFrame(chunk.coverage))

    def _stage_rows(self, name: str, frames: list[pd.DataFrame]) -> None:
        joined = _concatenate_frames(frames)
        for start in range(0, len(joined), BATCH_ROW_COUNT):
            rows, geometries = joined.iloc[start : start + BATCH_ROW_COUNT], None
            if name == OBSERVATIONS.name:
                rows = build_table_rows(OBSERVATIONS, rows, self.survey.survey_id)
            else:
                rows = self._build_sighting_rows(ASSETS[name], rows)
                self._linking_frames[name].append(
                    intern_text_columns(select_linking_columns(ASSETS[name], rows))
                )
                geometry = rows.pop("geom").to_numpy()
                xy = extract_point_coordinates(geometry)
                geometries = shapely.to_wkb(geometry) if xy is None else xy
            rows = rows.loc[:, rows.notna().any()]
            _update_digest(self._digest, rows, geometries)
            pickle.dump((name, rows, geometries), self._staging_file, pickle.HIGHEST_PROTOCOL)
            self._batch_count += 1

    def _build_sighting_rows(self, layer: Layer, frame: pd.DataFrame) -> pd.DataFrame:
        """Build one layer's rows, with a default `status` and missing address fields filled in."""
        rows = build_table_rows(layer, frame, self.survey.survey_id)
        rows["status"] = rows["status"].fillna("detected")
        missing = rows[rows.columns.intersection(_ADDRESS_COLUMNS)].isna().any(axis=1)
        if missing.any():
            rows.update(compute_address_fields(rows[missing], self._routes), overwrite=False)
        return rows


def build_table_rows(layer: Layer, frame: pd.DataFrame | None, survey_id: str) -> pd.DataFrame:
    """Give a pipeline's frame every field of `layer`, and check it against the schema."""
    rows = pd.DataFrame(frame if frame is not None else {})
    if layer.geometry:
        geometries = np.array(rows.pop("geometry") if "geometry" in rows else [], object)
        in_3d = layer.geometry == "Point Z"
        has_wrong_dimension = shapely.has_z(geometries) != in_3d
        geometries[has_wrong_dimension] = (shapely.force_3d if in_3d else shapely.force_2d)(
            geometries[has_wrong_dimension]
        )
        rows["geom"] = geometries
    if unknown := set(rows) - {"geom", "key", "pole_key", *layer.field_names}:
        raise ValueError(f"The layer {layer.name} has no field {', '.join(sorted(unknown))}.")
    rows = coerce_column_types(layer, rows.assign(survey_id=pd.Series(survey_id, rows.index, object)))
    for field in layer.fields:
        if field.values and (unknown := set(rows[field.name].unique()) - {None, *field.values}):
            raise ValueError(f"{layer.name}.{field.name} cannot be {unknown.pop()!r}.")
    return rows


def build_route_rows(routes: Sequence[Route]) -> pd.DataFrame:
    return coerce_column_types(
        ROUTES, pd.DataFrame(routes_to_frame(routes)).rename(columns={"geometry": "geom"})
    )


def _check_chunk(chunk: SurveyChunk) -> None:
    """Raise `ValueError` for an undeclared layer or a missing required column."""
    if unknown := set(chunk.sightings) - set(ASSETS):
        raise ValueError(f"There is no asset layer {unknown.pop()}. Declare it in schema/asset_classes.py.")
    for name, rows, required in (
        *((name, rows, {"geometry"}) for name, rows in chunk.sightings.items()),
        (OBSERVATIONS.name, chunk.observations, {"layer", "key", "image"}),
        (COVERAGE.name, chunk.coverage, {"layer", "geometry"}),
    ):
        if rows is not None and len(rows) and (missing := required - set(rows)):
            raise ValueError(f"The rows for {name} lack the column {', '.join(sorted(missing))}.")


def _warn_skipped_images(survey: Survey) -> Iterator[str]:
    if count := sum(skip.images for skip in survey.skipped):
        yield f"{count} of {count + survey.images} images could not be used. The table `skipped` says why."


def _concatenate_frames(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([rows for rows in frames if len(rows)] or [pd.DataFrame()])


def _build_coverage_rows(frame: pd.DataFrame, survey_id: str) -> pd.DataFrame:
    """Build the rows of `coverage`. Lines are buffered, so that the layer has one geometry type."""
    rows = build_table_rows(COVERAGE, frame.reset_index(drop=True), survey_id)
    geometries = rows["geom"].to_numpy()
    widths = np.where(shapely.get_dimensions(geometries) == 1, _STRIP_HALF_WIDTH_M, 0.0)
    rows["geom"] = to_multipolygons(shapely.buffer(geometries, widths, cap_style="flat"))
    return rows[rows["geom"].notna()]


def to_multipolygons(areas: Array) -> Array:
    parts, owners = shapely.get_parts(areas, return_index=True)
    has_area = shapely.area(parts) > 0
    result = np.full(len(areas), None)
    if has_area.any():
        shapely.multipolygons(parts[has_area], indices=owners[has_area], out=result)
    return result


def _update_digest(digest: Any, rows: pd.DataFrame, geometries: Array | None) -> None:
    columns = {name: column.to_numpy() for name, column in rows.items()}
    for name, values in (columns if geometries is None else columns | {"geom": geometries}).items():
        if values.dtype == object:
            values, distinct = pd.factorize(values)
            digest.update(pd.util.hash_array(distinct, categorize=False).tobytes())
        digest.update(f"{name}".encode() + values.tobytes())
