"""Parsing a register's values: asset types, sides and years."""

import re
from datetime import date, timedelta

from rail_gis.comparison.register.options import REGISTER_LAYERS
from rail_gis.rolling_marks.name_aliases import normalize_text
from rail_gis.schema.asset_classes import ASSET_CLASSES

# Pattern, layer and kind. The first match wins, so `Signalmast` is a signal and `Schienenstoß` a joint.
_TYPE_PATTERNS = (
    *(
        (f"^{re.sub('[ _]', '', name)}$", layer, None)
        for layer in REGISTER_LAYERS
        for name in (layer, ASSET_CLASSES[layer].display_name)
    ),
    ("insulator|isolator", "insulators", None),
    ("signal", "equipment", "signal"),
    ("cantilever|ausleger", "equipment", "cantilever"),
    ("gantr|portal|joch|quertragwerk", "equipment", "gantry"),
    ("switch|turnout|weiche", "equipment", "switch"),
    ("electricalcomponent", "equipment", "electrical_component"),
    ("equipment", "equipment", None),
    ("joint|weld|stoss|stosse|stoesse|schweiss", "rail_joints", None),
    ("pole|mast(?!er)", "poles", None),
    ("^rails?$|railsegment|schiene", "rail_segments", None),
)
_SIDE_ALIASES = {
    "left": "left l lh li links linke linker",
    "right": "right r rh re rechts rechte rechter",
    "both": "both b beide beidseitig lr rl lire reli leftright linksrechts",
}
_SIDES_BY_ALIAS = {normalized: side for side, words in _SIDE_ALIASES.items() for normalized in words.split()}
_UNKNOWN_VALUES = ("", "0", "9999", "UNKNOWN", "UNBEKANNT", "KA", "NA", "NN", "NOTKNOWN", "TBC")


def is_unknown(text: str) -> bool:
    """Return whether `text` is a placeholder for an unknown value, such as `n/a` or `9999`."""
    return normalize_text(text) in _UNKNOWN_VALUES and not re.search(r"[^\W\d_a-zA-Z]", text)


def parse_asset_type(text: str) -> tuple[str | None, str | None]:
    """Return the layer and the equipment kind that a text such as `Betonmast` names; None where unknown."""
    normalized = normalize_text(text).lower()
    matches = ((layer, kind) for pattern, layer, kind in _TYPE_PATTERNS if re.search(pattern, normalized))
    return next(matches, (None, None))


def parse_side(text: str) -> str | None:
    """Return `left`, `right` or `both`; None for other text."""
    return _SIDES_BY_ALIAS.get(
        re.sub("rails?|schienen?|strang|side|seite|hand|and|und", "", normalize_text(text).lower())
    )


def parse_year(text: str) -> int | None:
    """Return the year of `1998`, `98`, `05/1998` or `1998-05-12`; None for a range, bound or future year."""
    this_year = date.today().year
    if re.search(r"(?i)[<>]|\b(vor|nach|before|after|pre|post)\b|\d{4}\D+\d{4}", text):
        return None
    text = re.sub(r"^([12])[.,\s](\d{3})$|^(\d{4})[01]\d[0-3]\d$", r"\1\2\3", text)
    if match := re.search(r"(?<!\d)(?:18|19|20)\d\d(?!\d)", text):
        return int(match[0]) if int(match[0]) <= this_year else None
    if re.fullmatch(r"[1-5]\d{4}", text):  # a spreadsheet's serial date
        year = (date(1899, 12, 30) + timedelta(int(text))).year
        return year if year <= this_year else None
    if match := re.fullmatch(r"(?:\d\d?[./]){0,2}'?(\d\d)", text):
        return this_year - (this_year - int(match[1])) % 100
    return None
