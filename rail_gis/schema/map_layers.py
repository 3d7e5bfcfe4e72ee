"""The map's auxiliary layers, derived from `routes` and `photos`."""

from rail_gis.schema.definitions import Field, Layer

KM_POSTS = Layer(
    "km_posts",
    "Point",
    "Round chainages on each route's centreline, for the map's km labels",
    (
        Field("route", "TEXT", "The route's ID"),
        Field("km_text", "TEXT", "The chainage as written"),
        Field("measure_m", "REAL", "Metres along the route, without jumps"),
        Field("spacing_m", "REAL", "How far apart chainages as round as this one lie"),
        Field("bearing", "REAL", "The route's direction, in degrees clockwise from grid north"),
    ),
)

FLIGHT_PATHS = Layer(
    "flight_paths",
    "LineString",
    "Each flight's photos, joined in the order of their taking",
    (Field("survey_id", "TEXT", "The survey"),),
)

MAP_LAYERS = (KM_POSTS, FLIGHT_PATHS)
