"""The layers that check the inventory: against the owner's register, and by a random sample."""

from rail_gis.schema.definitions import Field, Layer

RESULTS = (
    "matched",
    "displaced",
    "conflict",
    "only_in_register",
    "only_in_survey",
    "not_surveyed",
    "ambiguous",
    "not_placed",
)
ANSWERS = ("right", "wrong", "unsure")

_LOCATION_FIELDS = (
    Field("route", "TEXT", "The route's ID"),
    Field("track", "TEXT", "The track's name"),
    Field("rail", "TEXT", "The rail, looking towards rising km", ("left", "right")),
    Field("km", "REAL", "The chainage in kilometres; of a stretch, its start"),
    Field("km_text", "TEXT", "That chainage as written"),
    Field("km_to", "REAL", "The chainage of a stretch's end"),
    Field("measure_m", "REAL", "Metres along the route; of a stretch, its start"),
    Field("length_m", "REAL", "A stretch's length"),
)

COMPARISON = Layer(
    "comparison",
    "Point",
    "The inventory held against the owner's register: one row for each finding",
    (
        Field("result", "TEXT", "What was found; `not_surveyed` says nothing against the register", RESULTS),
        Field("layer", "TEXT", "The asset layer"),
        Field("kind", "TEXT", "The kind of equipment"),
        Field("asset_id", "TEXT", "The asset"),
        Field("owner_id", "TEXT", "The ID in the register"),
        Field("field", "TEXT", "In a conflict, the field that differs"),
        Field("register_value", "TEXT", "The old value: what the register says"),
        Field("survey_value", "TEXT", "The new value: what the inventory says"),
        Field("distance_m", "REAL", "From the register's place to the asset"),
        Field("remark", "TEXT", "What else is known, such as why a row has no place"),
        *_LOCATION_FIELDS,
        Field("register", "TEXT", "The register's file name"),
        Field("register_row", "INTEGER", "The line, row or feature in the register"),
        Field("compared_on", "DATE", "The day of the comparison"),
    ),
)

REGISTER_VALUES = Layer(
    "register_values",
    None,
    "What `compare` last wrote on each asset. A value that differs from this was typed by a person",
    (
        Field("layer", "TEXT", "The asset layer"),
        Field("asset_id", "TEXT", "The asset"),
        Field("owner_id", "TEXT", "Its ID in the register"),
        Field("laid_year", "INTEGER", "The year of laying"),
        Field("tonnage_mgt", "REAL", "Million gross tonnes carried"),
    ),
)

SPOT_CHECKS = Layer(
    "spot_checks",
    "Point",
    "A random sample of the models' results, for a person to judge",
    (
        Field("machine_said", "TEXT", "The claim to judge"),
        Field("answer", "TEXT", "Whether the claim is right; filled in by a person", ANSWERS),
        Field("note", "TEXT", "That person's note"),
        Field("checked_by", "TEXT", "Who answered"),
        Field("checked_at", "TEXT", "When, as an ISO date and time"),
        Field("model", "TEXT", "The model that is checked"),
        Field("weights", "TEXT", "The hash of its weights"),
        Field(
            "kind",
            "TEXT",
            "Something found, a fastener called sound, or a stretch in which nothing was found",
            ("finding", "sound", "empty"),
        ),
        Field("topic", "TEXT", "The group of claims whose error rate it counts towards"),
        Field("layer", "TEXT", "The asset layer; NULL for an empty stretch"),
        Field("asset_id", "TEXT", "The asset; NULL for an empty stretch"),
        *_LOCATION_FIELDS,
        Field("survey_id", "TEXT", "The survey"),
        Field("image", "TEXT", "The photo or frame, relative to the survey's `source`"),
        Field("last_image", "TEXT", "Of a run's empty stretch, the frame to look on to"),
        Field("x_min", "REAL", "The box's left edge in `image`, in stored pixels"),
        Field("y_min", "REAL", "Its top edge"),
        Field("x_max", "REAL", "Its right edge"),
        Field("y_max", "REAL", "Its bottom edge"),
        Field("crop", "BLOB", "A small JPEG of it"),
        Field("seed", "INTEGER", "The seed that drew it"),
        Field("item", "TEXT", "What was drawn from its survey, so that it is not drawn twice"),
    ),
)

AUDIT_LAYERS: tuple[Layer, ...] = (COMPARISON, REGISTER_VALUES, SPOT_CHECKS)
