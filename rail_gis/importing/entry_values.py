"""The values that only an import reads: measurements, defect sizes and the owner's other attributes."""

import json
from collections.abc import Collection

import pandas as pd

from rail_gis.comparison.register.reader import RegisterFile
from rail_gis.comparison.register.records import parse_number_column, warn_unreadable

# A greater value is in another unit, such as tonnes, or is a typing error.
_MAXIMA = {
    "annual_tonnage_mgt": 600,
    "vertical_wear_mm": 50,
    "side_wear_mm": 50,
    "depth_mm": 200,
    "length_mm": 1_000_000,
}
_POSITION_FIELDS = {
    *("route", "track", "rail", "km", "km_from", "km_to", "plus_m"),
    *("lon", "lat", "x", "y", "wkt", "crs"),
}


def parse_import_values(file: RegisterFile) -> pd.DataFrame:
    """Return measurements and defect fields by line number. An invalid value is null, with a warning."""
    values = pd.DataFrame({name: file.get_text_column(name) for name in ("code", "severity")})
    for name, maximum in _MAXIMA.items():
        numbers = parse_number_column(file, name)
        is_valid = numbers.between(0, maximum)
        warn_unreadable(file, name, numbers.notna() & ~is_valid, f"is outside the range from 0 to {maximum}")
        values[name] = numbers.where(is_valid)
    return values


def serialize_attributes(file: RegisterFile, lines: pd.Series, stored_fields: Collection[str]) -> pd.Series:
    """Return each line's cells other than its position and `stored_fields`, as JSON or None."""
    columns = file.format_columns({*_POSITION_FIELDS, *stored_fields})
    rows = pd.DataFrame(columns, file.table.cells.index).loc[lines].to_numpy(object, na_value=None)
    attributes = (
        {heading: text for heading, text in zip(columns, row, strict=True) if text} for row in rows.tolist()
    )
    return pd.Series(
        [json.dumps(cells, ensure_ascii=False) if cells else None for cells in attributes],
        lines.index,
        object,
    )
