"""What only the owner's register supplies: other attributes, and the layer `defects`."""

from rail_gis.schema.asset_classes import MEASURE_FIELDS, RAIL
from rail_gis.schema.definitions import Field, Layer

ORIGIN = Field(
    "origin",
    "TEXT",
    "Where its values come from: a flight or run, an imported register, completed work, or a user",
    ("survey", "register", "work", "user"),
    since=3,
)
OWNER_ATTRIBUTES = Field("owner_attributes", "TEXT", "The register's other columns, as JSON", since=3)

DEFECTS = Layer(
    "defects",
    "Point",
    "Rail defects from the owner's lists; a range is drawn at its midpoint",
    (
        Field("defect_id", "TEXT", "Its ID, derived from its position and kind"),
        Field("asset_id", "TEXT", "The rail segment that carries it"),
        Field("kind", "TEXT", "What it is, as the owner writes it"),
        Field("code", "TEXT", "The owner's code, such as 227 of UIC 712"),
        Field("severity", "TEXT", "The owner's class of severity"),
        Field("depth_mm", "REAL", "Its depth"),
        Field("length_mm", "REAL", "Its length"),
        Field(
            "presence",
            "TEXT",
            "`repaired`: its work order was completed, or the rail was renewed",
            ("present", "repaired"),
        ),
        ORIGIN,
        Field("survey_id", "TEXT", "The import that lists it"),
        Field("reported_on", "DATE", "That import's date"),
        Field("route", "TEXT", "The route's ID"),
        Field("track", "TEXT", "The track's name"),
        RAIL,
        Field("km", "REAL", "The chainage of its midpoint, in kilometres"),
        Field("km_text", "TEXT", "That chainage as written"),
        Field("measure_m", "REAL", "Its midpoint, in metres along the route"),
        Field("offset_m", "REAL", "Metres from the route's centreline, positive to the right"),
        Field("km_from", "REAL", "The chainage of the start"),
        Field("km_to", "REAL", "The chainage of the end"),
        *MEASURE_FIELDS,
        Field("owner_id", "TEXT", "Its ID in the owner's list"),
        OWNER_ATTRIBUTES,
    ),
    since=3,
)
