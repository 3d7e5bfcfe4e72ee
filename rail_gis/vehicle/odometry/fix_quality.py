"""Recognizing the rows of an odometry log whose position the receiver did not measure."""

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing.map_matching import MAX_LATERAL_DISTANCE_M
from rail_gis.io.tables import Table
from rail_gis.telemetry.nmea import INVALID_GGA_QUALITIES
from rail_gis.telemetry.track import MAX_HDOP, MIN_SATELLITE_COUNT

STATUS_COLUMNS = {
    "fix_quality": ("gps_quality", "gnss_quality", "gps_qual", "gga_quality", "quality_indicator", "quality"),
    "fix_type": ("gps_fix_type", "gnss_fix_type", "gps_fix", "gnss_fix", "fix_status", "fix_mode", "fix"),
    "position_type": ("pos_type", "solution_type", "sol_type", "position_mode", "pos_mode", "mode_indicator"),
    "solution_status": ("sol_status", "sol_stat", "gps_status", "gnss_status", "status"),
    "fix_valid": ("gnss_fix_ok", "gps_valid", "valid"),
}
"""Columns with a code or a label, as name -> other accepted headings."""

PRECISION_COLUMNS = {
    "satellites": ("sats", "num_sats", "num_sv", "num_satellites", "satellites_used", "sat"),
    "hdop": ("gps_hdop",),
    "horizontal_accuracy_m": ("horizontal_accuracy", "h_acc_m", "accuracy_m", "accuracy"),
}
"""Columns with a number, as name -> other accepted headings."""

# Matched against whole values in lower case, without spaces and punctuation.
_INVALID_STATUS_PATTERN = (
    r"(?:ins)?propagated|dr(?:only)?|deadreckon\w*|estimat\w*|(?:extra|inter)polated|predicted|inertial(?:only)?"
    r"|no|none|no(?:fix|gps|gnss|solution|convergence)|fixnotavailable|invalid\w*|void|false|lost|timeonly"
    r"|manual\w*|simulat\w*|insufficientobs|integritywarning|singularity|covtrace|coldstart|[venms]"
)
_INVALID_CODES = {
    "fix_quality": INVALID_GGA_QUALITIES,
    "fix_type": (0, 1),  # u-blox, MAVLink, NMEA GSA: no fix, dead reckoning
    "position_type": (0, 19),  # NovAtel: NONE, PROPAGATED
    "solution_status": (-1,),  # ROS NavSatStatus: no fix
    "fix_valid": (0,),
}


def find_invalid_fixes(table: Table) -> Array:
    """Return an (N,) mask of the rows that a column marks as no fix, dead reckoning or imprecise."""
    invalid = np.zeros(len(table), bool)
    for column in STATUS_COLUMNS.keys() & table.cells.columns:
        row_indices, values = pd.factorize(table.cells[column].fillna(""))
        texts = pd.Series(values, dtype="string").str.casefold()
        codes = pd.to_numeric(texts.str.extract(r"^(-?\d+)(?![\dd])")[0]).to_numpy(float, na_value=np.nan)
        is_invalid_text = texts.str.replace(r"[\W_]", "", regex=True).str.fullmatch(_INVALID_STATUS_PATTERN)
        invalid |= (is_invalid_text.to_numpy(bool) | np.isin(codes, _get_invalid_codes(column, codes)))[
            row_indices
        ]
    if "satellites" in table and (counts := table.read_numbers("satellites", strict=False)).any():
        invalid |= counts < MIN_SATELLITE_COUNT  # a column of zeros is one that the logger does not fill
    for column, limit in (("hdop", MAX_HDOP), ("horizontal_accuracy_m", MAX_LATERAL_DISTANCE_M)):
        if column in table:
            invalid |= table.read_numbers(column, strict=False) > limit
    return invalid


def _get_invalid_codes(column: str, codes: Array) -> tuple[int, ...]:
    """Return the numeric codes that mean no measured position in `column`, which holds `codes`."""
    # u-blox, MAVLink and NMEA GSA write 3 for a 3D fix. Without any, the column follows GGA.
    is_gga = column == "fix_type" and 3 not in codes and np.isin(codes, (1, 2, 4)).any()
    return _INVALID_CODES["fix_quality" if is_gga else column]
