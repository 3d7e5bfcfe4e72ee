"""The accepted headings of each register field, in English and German, best first.

Case, spaces and punctuation are ignored, so `km von` also matches `KM_VON` and `km (von)`.
"""

from collections.abc import Mapping

from rail_gis.errors import InputError
from rail_gis.io.tables import find_columns

_ID_SUFFIXES = ("id", "no", "nr", "number", "nummer")
_ID_PREFIXES = "pole mast signal switch weichen rail schienen segment section equipment objekt"
_UNITS = ("", "km", "m", "mi", "miles")
_KM_HEADINGS = (
    "km, kilometre, kilometer, kilometrage, kilometrierung, chainage, mileage, pk, station, stationierung"
)
_UMLAUT_TRANSLITERATIONS = {"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss"}


def _split_names(names: str) -> list[str]:
    return [name.strip() for name in names.split(",")]


def _append_units(names: str, units: tuple[str, ...]) -> list[str]:
    return [f"{name} {unit}" for name in _split_names(names) for unit in units]


def _build_range_headings(end_names: str) -> list[str]:
    ends, kms = _split_names(end_names), _split_names("km, kilometer, chainage, mileage, station, pk")
    names = [name for km in kms for end in ends for name in (f"{km} {end}", f"{end} {km}")]
    return [
        *_append_units(", ".join(names), ("", "km", "m")),
        *_append_units(end_names, (*_UNITS, "km l", "km i")),
    ]


COLUMN_ALIASES = {
    "owner_id": [
        *_split_names(
            "owner_id, register id, anlagennummer, anlagen nr, anlagen id, asset number, asset no, id"
        ),
        "asset id",
        *(f"{prefix} {suffix}" for prefix in _ID_PREFIXES.split() for suffix in _ID_SUFFIXES),
        *_split_names("equipment, equnr, assetnum, asset, technischer platz, functional location, funct loc"),
        *_split_names("inventarnummer, kennung, identifier, tag, mast, pole, nummer, number"),
        *_split_names("nr, no, abschnitt, ref, bezeichnung, name, object id"),
    ],
    "type": _split_names(
        "kind, asset type, object type, anlagenart, anlagentyp, objektart, objekttyp, type, art, typ, "
        "asset class, class, category, kategorie, layer"
    ),
    "route": _split_names(
        "route, route id, strecke, strecke nr, streckennummer, streckennr, vzg, elr, line, line id, line no, "
        "linie"
    ),
    "track": _split_names("track, track id, track no, track number, gleis, gleis nr, gleisnummer, richtung"),
    "rail": _split_names("rail, rail side, leg, schiene, schienenseite, schienenstrang, strang, l/r, li/re"),
    "side": _split_names("side, seite, lage, gleisseite"),
    "offset_m": _split_names("offset_m, offset"),
    "km_from": _build_range_headings("from, start, begin, von, anfang, beginn"),
    "km_to": _build_range_headings("to, end, bis, ende"),
    "km": [
        "km_text",
        *_append_units(_KM_HEADINGS, _UNITS),
        *_split_names("km l, km i, bahn km, strecken km, lage km, position km"),
    ],
    "plus_m": _split_names("plus_m, m, meter, metres"),
    "length_m": _append_units("length, länge", ("", "m")),
    "lon": _split_names("lon, longitude, long, lng, längengrad, geogr länge, geografische länge, lon wgs84"),
    "lat": _split_names("lat, latitude, breitengrad, geogr breite, geografische breite, lat wgs84, breite"),
    "x": _append_units(
        "x, easting, east, rechtswert, ostwert, ost, x coord, x koordinate, point x", ("", "m")
    ),
    "y": _append_units(
        "y, northing, north, hochwert, nordwert, nord, y coord, y koordinate, point y", ("", "m")
    ),
    "wkt": _split_names("wkt, geometry, geom, geometrie"),
    "crs": _split_names("crs, epsg, srid"),
    "mill": _split_names("mill, rolling mill, manufacturer, maker, walzwerk, hersteller, werk"),
    "steel_grade": _split_names(
        "steel_grade, grade, rail grade, steel, stahlgüte, stahlsorte, güte, schienengüte"
    ),
    "profile": _split_names(
        "profile, rail profile, rail section, profil, schienenprofil, schienenform, form"
    ),
    "year": _split_names(
        "rolling year, year rolled, rolled, roll year, year of rolling, year of manufacture, walzjahr, "
        "herstelljahr, herstellungsjahr, year, jahr"
    ),
    "laid_year": _split_names(
        "laid_year, year laid, laid, laying year, year of laying, date laid, installed, install year, "
        "year installed, installation year, installation date, install date, date installed, einbaujahr, "
        "einbau, einbaudatum, verlegejahr, verlegt, baujahr"
    ),
    "tonnage_mgt": _append_units(
        "tonnage, mgt, cumulative tonnage, accumulated tonnage, total tonnage, cumulative mgt, belastung, "
        "gesamtbelastung, kumulierte belastung, lasttonnen",
        ("", "mgt", "mt", "mio t", "mio lt", "mio bt", "million t"),
    ),
    "height_m": _append_units("height, pole height, mast height, masthöhe, höhe", ("", "m")),
}
IMPORT_COLUMN_ALIASES = {
    "annual_tonnage_mgt": [
        "annual_tonnage_mgt",
        *_append_units(
            "annual tonnage, yearly tonnage, tonnage per year, annual traffic, jahresbelastung, jahreslast",
            ("", "mgt", "mt", "mio t", "mio lt", "million t"),
        ),
        *_append_units(
            "tonnage, traffic, belastung", ("mgtpa", "mgt/a", "mgt/year", "mio t/a", "mio t/jahr")
        ),
        *_split_names("emgtpa, mgtpa, mgt/a, mgt/year, mgt per year, annual mgt"),
    ],
    "vertical_wear_mm": _append_units(
        "vertical wear, head wear, top wear, head loss, wear, höhenverschleiß, höhenabnutzung, verschleiß",
        ("mm", ""),
    ),
    "side_wear_mm": _append_units(
        "side wear, lateral wear, gauge wear, gauge face wear, seitenverschleiß, seitenabnutzung", ("mm", "")
    ),
    "code": _split_names("code, defect code, uic code, uic 712, uic 712 code, fehlercode, fehlerschlüssel"),
    "severity": _split_names("severity, defect class, priority, fehlerklasse, fehlergruppe, schwere"),
    "depth_mm": _append_units("depth, defect depth, tiefe, fehlertiefe", ("mm", "")),
    "length_mm": _split_names("length_mm, defect length mm, länge mm, fehlerlänge mm, size mm"),
}
"""The fields that only an import reads."""
IMPORT_COLUMN_ALIASES["type"] = [
    *_split_names("kind, defect type, defect, fehlerart, fehlertyp, schadensart"),
    *COLUMN_ALIASES["type"][1:],
]
IMPORT_COLUMN_ALIASES["owner_id"] = [
    *COLUMN_ALIASES["owner_id"],
    *_split_names("defect id, defect no, fehler nr"),
]
NUMERIC_FIELDS = _split_names(
    "km, km_from, km_to, plus_m, length_m, offset_m, lon, lat, x, y, tonnage_mgt, height_m, "
    "annual_tonnage_mgt, vertical_wear_mm, side_wear_mm, depth_mm, length_mm"
)


def build_column_aliases(
    column_overrides: Mapping[str, str], field_aliases: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Return each field's headings. An override replaces them with one, or drops the field if empty."""
    if unknown_fields := [field for field in column_overrides if field not in field_aliases]:
        raise InputError(
            f"--column {unknown_fields[0]}: no such field. Choose from {', '.join(field_aliases)}."
        )
    reserved = {heading: () for heading in column_overrides.values() if heading}
    defaults = {
        field: [
            s
            for name in names
            for s in _list_umlaut_variants(name)
            if not (reserved and find_columns([s], reserved))
        ]
        for field, names in field_aliases.items()
    }
    return {
        field: names
        for field, names in (defaults | {f: [h] for f, h in column_overrides.items()}).items()
        if names[0]
    }


def _list_umlaut_variants(heading: str) -> list[str]:
    """Return `heading`, with its umlauts transliterated, and without them, as after a decoding error."""
    transliterated, dropped = (
        str.maketrans(_UMLAUT_TRANSLITERATIONS),
        str.maketrans(dict.fromkeys(_UMLAUT_TRANSLITERATIONS)),
    )
    return list(dict.fromkeys([heading, heading.translate(transliterated), heading.translate(dropped)]))
