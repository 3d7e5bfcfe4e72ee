"""The attributes of each rail segment that are reliable enough to label its marks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rail_gis.inventory.assets.edit_detection import find_edits
from rail_gis.inventory.storage.ddl import COMPUTED_TABLES
from rail_gis.inventory.transaction import open_transaction
from rail_gis.labeling.marks.alignment import KnownFields
from rail_gis.rolling_marks.catalogue import FIELDS, MONTHS, Catalogue
from rail_gis.rolling_marks.transcription import NO_LINES, split_symbols
from rail_gis.schema.layers import LAYERS

_MAX_SEGMENT_COUNT, _MAX_MARK_COUNT = 600, 10  # further marks of one segment are redundant
_RAIL = ["route", "track", "rail"]
_INTERVAL = ["measure_from_m", "measure_to_m"]
_DECIDED = [*FIELDS, "steel_grade"]


@dataclass(frozen=True, eq=False)
class LabelledSegment:
    position: int  # in order along the line
    survey_id: str
    marks: list[str]  # asset IDs
    values: dict[str, str]  # by field, and `steel_grade` where a user changed it
    by_user: set[str]
    decisions: int

    def spell_known_fields(self, catalogue: Catalogue, classes: Sequence[str]) -> KnownFields:
        """Return each field's symbol sequences. Values not in the catalogue need confirming."""
        texts_by_field = {}
        for field, value in self.values.items():
            if field == "steel_grade":
                texts_by_field["sign"] = [
                    sign for sign, entry in catalogue.signs.items() if entry.grade == value
                ]
            else:
                meanings = (value, value[-2:]) if field == "year" else (value,)
                listed = [
                    rolled
                    for rolled, meant in catalogue.normalized_entries[field].items()
                    if meant in meanings
                ]
                texts_by_field[field] = listed or [value] * (field in self.by_user or value == NO_LINES)
        symbols = {field: [split_symbols(text) for text in texts] for field, texts in texts_by_field.items()}
        symbols = {
            field: [variant for variant in variants if set(variant) <= set(classes)]
            for field, variants in symbols.items()
        }
        return {field: variants for field, variants in symbols.items() if variants}


def read_labelled_segments(inventory: Path) -> list[LabelledSegment]:
    """Return the rail segments with a known field, once for each run that last observed their marks."""
    segments, marks = (_read_assets(inventory, layer) for layer in ("rail_segments", "rolling_marks"))
    if segments.empty or marks.empty:
        return []
    segments = segments.sort_values(["route", "measure_from_m"])
    segments = segments.iloc[:: -(-len(segments) // _MAX_SEGMENT_COUNT)]
    rails = dict(iter(marks.groupby(_RAIL)))
    labelled: list[LabelledSegment] = []
    for position, (_, segment) in enumerate(segments.iterrows()):
        rail_marks = rails.get(tuple(segment[_RAIL]), marks[:0])
        labelled += _label_segment(
            position, segment, rail_marks[rail_marks["measure_m"].between(*segment[_INTERVAL])]
        )
    return labelled


def _read_assets(inventory: Path, name: str) -> pd.DataFrame:
    """Read the present assets, with the columns `edited` (a set of fields) and `confirmed`."""
    with open_transaction(inventory, write=False) as tables:
        assets, computed = (
            tables.read_rows(layer).set_index("asset_id") for layer in (LAYERS[name], COMPUTED_TABLES[name])
        )
    assets = assets[assets.index.isin(computed.index) & (assets["presence"] == "present")]
    assets = assets[assets["status"] != "rejected"]
    edits = find_edits(LAYERS[name], assets, computed.loc[assets.index])[_DECIDED].to_numpy(bool)
    confirmed = (assets["status"] == "confirmed").to_numpy(bool)
    return assets.assign(edited=[set(np.array(_DECIDED)[row]) for row in edits], confirmed=confirmed)


def _label_segment(position: int, segment: pd.Series, marks: pd.DataFrame) -> Iterator[LabelledSegment]:
    # A single mark cannot be verified by a vote.
    values = _to_rolled_values(segment, FIELDS) if len(marks) > 1 or segment["confirmed"] else {}
    for field in {"mill", "profile"} - values.keys():  # the catalogue alone corrects these
        if len(parsed := marks[field].dropna().unique()) == 1:
            values[field] = parsed[0]
    by_user, decisions = set[str](), 0
    for _, row in [*marks.iterrows(), (None, segment)]:
        if fields := row["edited"] | (set(FIELDS) if row["confirmed"] else set()):
            user_values = _to_rolled_values(row, [field for field in _DECIDED if field in fields])
            values = {
                field: value for field, value in values.items() if field not in row["edited"]
            } | user_values
            by_user, decisions = by_user | user_values.keys(), decisions + 1
    for survey_id, survey_marks in marks.groupby("survey_id") if values else ():
        selected = survey_marks.index[:: -(-len(survey_marks) // _MAX_MARK_COUNT)].tolist()
        yield LabelledSegment(position, str(survey_id), selected, values, by_user, decisions)
        decisions = 0


def _to_rolled_values(row: pd.Series, fields: Sequence[str]) -> dict[str, str]:
    """Convert the inventory's field values to their rolled text."""
    values = {field: row[field] for field in fields if pd.notna(row[field])}
    if "year" in values:
        values["year"] = str(int(values["year"]))
    if 1 <= (month := int(values.pop("month", 0))) <= len(MONTHS):
        values["month"] = MONTHS[month - 1]
    return {
        field: value.strip() if field == "steel_grade" else value.strip().upper()
        for field, value in values.items()
    }
