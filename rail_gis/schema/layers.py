"""The inventory's layers and fields. Tables, field domains and the data dictionary come from here."""

from rail_gis.geo.linear_referencing.route import ROUTE_FIELDS
from rail_gis.schema.asset_classes import (
    ASSET_CLASSES,
    MEASURE_FIELDS,
    RAIL,
    ROLLING_MARK_FIELDS,
    SERVICE_FIELDS,
    SIDE,
)
from rail_gis.schema.asset_classes import FAULTS as FAULTS
from rail_gis.schema.audit_layers import AUDIT_LAYERS
from rail_gis.schema.definitions import Field as Field
from rail_gis.schema.definitions import Layer as Layer
from rail_gis.schema.map_layers import MAP_LAYERS
from rail_gis.schema.planning_layers import PLAN_LAYERS
from rail_gis.schema.register_layers import DEFECTS, ORIGIN, OWNER_ATTRIBUTES

FORMAT_VERSION = 3

_ASSET_ID = Field("asset_id", "TEXT", "The asset's lasting UUID")
_SURVEY_ID = Field("survey_id", "TEXT", "The survey")
_LAYER = Field("layer", "TEXT", "The asset layer")
_ROUTE = Field("route", "TEXT", "The route's ID")
_TRACK = Field("track", "TEXT", "The track's name")

ADDRESS_FIELDS = (
    _ROUTE,
    _TRACK,
    Field("km", "REAL", "The chainage in kilometres; it repeats in an over-length"),
    Field("km_text", "TEXT", "The chainage as written, which never repeats"),
    Field("measure_m", "REAL", "Metres along the route, without jumps"),
    Field("offset_m", "REAL", "Metres from the route's centreline, positive to the right towards rising km"),
)

_DETECTION_FIELDS = (
    Field(
        "status",
        "TEXT",
        "`review` means doubted; `confirmed` and `rejected` are a person's decisions",
        ("detected", "review", "confirmed", "rejected"),
    ),
    Field("review_reason", "TEXT", "Why it is doubted"),
    Field("confidence", "REAL", "The detections' score, from 0 to 1"),
    Field("accuracy_m", "REAL", "The estimated error of the position"),
    Field("views", "INTEGER", "How many images show it"),
)

# Derived by the inventory; a survey does not supply them.
HISTORY_FIELDS = (
    Field(
        "presence",
        "TEXT",
        "`missing`: a later survey had the place in plain view; `replaced`: other rail lies there now",
        ("present", "missing", "replaced"),
    ),
    Field("first_seen", "DATE", "The date of the first survey that saw it"),
    Field("last_seen", "DATE", "The date of the last survey that saw it"),
    Field("survey_id", "TEXT", "The survey that its values come from; NULL if no survey has seen it"),
    Field("edited", "TEXT", "The fields that a person changed, which later surveys leave alone"),
    ORIGIN,
)

# Filled in by users, by `compare` and by imports, never by a survey.
_USER_FIELDS = (
    Field("reviewed_by", "TEXT", "Who last decided on it", since=2),
    Field("reviewed_at", "DATETIME", "When they did, in UTC", since=2),
    Field("site_visit", "BOOLEAN", "Whether a person asks for a look on site", since=2),
    Field("owner_id", "TEXT", "Its ID in the owner's register", since=2),
    Field("review_note", "TEXT", "The reviewer's note on the last decision", since=3),
)
USER_FIELD_NAMES = tuple(field.name for field in (*_USER_FIELDS, *SERVICE_FIELDS))
OWNER_FIELD_NAMES = ("owner_id", *(field.name for field in SERVICE_FIELDS))
"""The user fields that an import derives, unless a user entered another value."""

COMMON_FIELDS = (*_DETECTION_FIELDS, *ADDRESS_FIELDS, *HISTORY_FIELDS, *_USER_FIELDS, OWNER_ATTRIBUTES)


PHOTOS = Layer(
    "photos",
    "Point Z",
    "Where each photo was taken, as its tags or the pose file say",
    (
        Field("name", "TEXT", "The file, relative to the survey's `source`"),
        Field("taken_at", "TEXT", "The time on the camera's clock"),
        Field("yaw", "REAL", "Degrees clockwise from true north"),
        Field("pitch", "REAL", "Degrees above the horizon; -90 looks down"),
        Field("roll", "REAL", "Degrees about the view direction"),
        Field("shift_east_m", "REAL", "From the point to the camera's adjusted position"),
        Field("shift_north_m", "REAL", "Likewise"),
        Field("shift_up_m", "REAL", "Likewise"),
        Field("focal_px", "REAL", "The focal length in pixels"),
        Field("assumed", "TEXT", "What was assumed because the tags do not say"),
        Field(
            "lens", "TEXT", "The adjusted lens as JSON: size, focal length, centre and distortion", since=2
        ),
        Field("ground_m", "REAL", "The height of the ground that it looks at", since=2),
        Field("is_adjusted", "BOOLEAN", "Whether matches with other photos refined its camera", since=3),
        Field(
            "ground_sigma_m",
            "REAL",
            "The horizontal standard deviation that its pose and GNSS position give the ground it looks at",
            since=3,
        ),
        _SURVEY_ID,
    ),
)

SURVEYS = Layer(
    "surveys",
    "MultiPolygon",
    "The dated records: flights and runs with the ground that they covered, registers and completed work",
    (
        Field("survey_id", "TEXT", "Derived from the input, so the same wherever the files lie"),
        Field(
            "kind",
            "TEXT",
            "Drone, measuring vehicle, phone photos, imported register or completed work",
            ("flight", "run", "handheld", "register", "work"),
        ),
        Field("name", "TEXT", "Its name"),
        Field("surveyed_on", "DATE", "The day of the flight or run"),
        Field("source", "TEXT", "The folder that image names are relative to"),
        Field("images", "INTEGER", "How many images were used"),
        Field("height_datum", "TEXT", "What its heights are measured from"),
        Field("models", "TEXT", "Each model's name and the hash of its weights, as JSON"),
        Field("simulated", "BOOLEAN", "Whether its images were simulated"),
        Field("warnings", "TEXT", "Warnings from processing, one on each line"),
        Field("digest", "TEXT", "A hash of its results"),
        Field("image_digests", "TEXT", "Hashes of a sample of its images, which identify it", since=3),
    ),
)

COVERAGE = Layer(
    "coverage",
    "MultiPolygon",
    "Areas and stretches in plain view; NULL in `rail` or `side` means both",
    (_SURVEY_ID, _LAYER, _ROUTE, _TRACK, RAIL, SIDE, *MEASURE_FIELDS),
)

OBSERVATIONS = Layer(
    "observations",
    None,
    "The evidence: one row for each detection of an asset",
    (
        _ASSET_ID,
        _LAYER,
        _SURVEY_ID,
        Field("image", "TEXT", "The photo or frame"),
        Field("label", "TEXT", "The detected class"),
        Field("score", "REAL", "The detection's score, from 0 to 1"),
        Field("x_min", "REAL", "The box's left edge, in stored pixels"),
        Field("y_min", "REAL", "Its top edge"),
        Field("x_max", "REAL", "Its right edge"),
        Field("y_max", "REAL", "Its bottom edge"),
        Field("crop", "BLOB", "A small JPEG of it"),
    ),
)

SKIPPED = Layer(
    "skipped",
    None,
    "Input that a survey left out",
    (_SURVEY_ID, Field("item", "TEXT", "The photo, frame or log row"), Field("reason", "TEXT", "Why")),
)

CHANGES = Layer(
    "changes",
    "Point",
    "What each survey found different from the one before it",
    (
        Field(
            "change",
            "TEXT",
            "`missing`: gone although its place was in plain view; `not_covered`: a stretch that an earlier "
            "survey saw and this one did not, which says nothing about its assets; "
            "`contradicted`: it differs from a register or from completed work; NULL: it no longer holds, "
            "and stays for your note",
            ("new", "moved", "changed", "missing", "not_covered", "contradicted"),
        ),
        _LAYER,
        Field("asset_id", "TEXT", "The asset; for renewed rail, the new piece; NULL for a stretch"),
        Field("field", "TEXT", "What changed: `presence`, `position`, `condition`, or `rail` if renewed"),
        Field("old_value", "TEXT", "What it was"),
        Field("new_value", "TEXT", "What it is"),
        Field("distance_m", "REAL", "How far it moved, after taking out the surveys' common shift"),
        Field("doubt", "TEXT", "Why it may be no real change"),
        Field("survey_id", "TEXT", "The survey that found it"),
        Field("surveyed_on", "DATE", "That survey's day"),
        Field("earlier_survey_id", "TEXT", "The survey that it is compared with"),
        Field("earlier_on", "DATE", "That survey's day"),
        *ADDRESS_FIELDS,
        RAIL,
        Field("km_from", "REAL", "The chainage of the start of a stretch or a piece of rail"),
        Field("km_to", "REAL", "The chainage of its end"),
        *MEASURE_FIELDS,
    ),
)

CONFIRMED_SIGNS = Layer(
    "confirmed_signs",
    None,
    "Grade signs whose meaning a person has confirmed, with `rail-gis confirm-sign`",
    (
        ROLLING_MARK_FIELDS[3],
        ROLLING_MARK_FIELDS[1],
        Field("confirmed_at", "DATETIME", "When it was confirmed, in UTC"),
    ),
)

PAST_DECISIONS = Layer(
    "past_decisions",
    None,
    "What people had decided about fasteners before a later run showed them otherwise",
    (
        _ASSET_ID,
        Field("survey_id", "TEXT", "The run that was decided on"),
        Field("seen_as", "TEXT", "The condition that this run found"),
        Field("condition", "TEXT", "The condition as the person left it"),
        Field("status", "TEXT", "The status, if the person set one"),
        *_USER_FIELDS[:2],
    ),
)

ROUTES = Layer(
    "routes",
    "LineString",
    "Reference lines with their chainage, and tracks where they are known",
    tuple(
        Field(
            name,
            "TEXT" if kind is str else "REAL",
            about.removesuffix("."),
            since=3 if name in ("gauge_mm", "accuracy_m") else 1,
        )
        for name, (kind, about) in ROUTE_FIELDS.items()
    ),
)

ASSETS = {
    name: Layer(
        name, entry.geometry, entry.description, (_ASSET_ID, *entry.fields, *COMMON_FIELDS), entry.since
    )
    for name, entry in ASSET_CLASSES.items()
}
_SURVEY_LAYERS = (PHOTOS, ROUTES, SURVEYS, COVERAGE, OBSERVATIONS, SKIPPED)
# If one of these is deleted it is recreated empty, because no other layer depends on it.
DERIVED_LAYERS = {
    layer.name: layer
    for layer in (CHANGES, CONFIRMED_SIGNS, PAST_DECISIONS, DEFECTS, *PLAN_LAYERS, *AUDIT_LAYERS, *MAP_LAYERS)
}
LAYERS = ASSETS | {layer.name: layer for layer in _SURVEY_LAYERS} | DERIVED_LAYERS
