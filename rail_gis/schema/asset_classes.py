"""The asset classes: one declaration for each asset layer.

Storage, migration, linking, change detection, review, the map, comparison and export are derived from
`ASSET_CLASSES`. Detection and planning rules are written per class.
"""

from dataclasses import dataclass
from typing import Literal

from rail_gis.schema.definitions import Field, GeometryType

Consequence = Literal["safety", "fault", "planning", "record"]
"""Review priorities, highest first."""

FAULTS = ("missing_clip", "missing_nut", "missing_insulation_block")
"""The fault conditions of a fastener."""

RAIL = Field("rail", "TEXT", "The rail, looking towards rising km", ("left", "right"))
SIDE = Field("side", "TEXT", "The side of the rail", ("field", "gauge"))
POLE_ID = Field("pole_id", "TEXT", "The `asset_id` of the pole that carries it")
MEASURE_FIELDS = (
    Field("measure_from_m", "REAL", "The start, in metres along the route"),
    Field("measure_to_m", "REAL", "The end, in metres along the route"),
)
ROLLING_MARK_FIELDS = (
    Field("mill", "TEXT", "The mill that rolled the rail"),
    Field("steel_grade", "TEXT", "The steel grade, such as R260"),
    Field(
        "grade_basis",
        "TEXT",
        "How well it is established that the sign means this grade",
        ("sourced", "unverified", "confirmed"),
    ),
    Field("sign", "TEXT", "The grade lines from top to bottom, `S` short and `L` long"),
    Field("year", "INTEGER", "The year of rolling, which is not the year of laying"),
    Field("month", "INTEGER", "The month of rolling"),
    Field("profile", "TEXT", "The profile, such as 60E1"),
)
SERVICE_FIELDS = (
    Field("laid_year", "INTEGER", "The year of laying, from the owner's register or typed in", since=2),
    Field("tonnage_mgt", "REAL", "Million gross tonnes carried since it was laid, likewise", since=2),
)
MEASUREMENT_FIELDS = (
    Field("annual_tonnage_mgt", "REAL", "Million gross tonnes a year, from an import", since=3),
    Field("annual_tonnage_on", "DATE", "The date of that import", since=3),
    Field("vertical_wear_mm", "REAL", "The highest vertical wear of the head, from an import", since=3),
    Field("side_wear_mm", "REAL", "The highest side wear, likewise", since=3),
    Field("wear_measured_on", "DATE", "The date of the latest import of wear", since=3),
)
_CORRECTABLE_MARK_FIELDS = ("steel_grade", "year", "mill", "profile", "month")


@dataclass(frozen=True, kw_only=True)
class AssetClass:
    """The schema and the behaviour of one asset layer.

    Attributes:
        name: The layer's name, in the plural.
        display_name: The name of one asset in messages, in lower case.
        description: The layer's description in the GeoPackage.
        geometry: `Point Z` for a flight's assets; `Point` or `LineString` for a run's.
        fields: The fields besides those that all asset layers have. A run's class needs `RAIL`. A class
            that a pole carries has `POLE_ID`. A class with a condition has `build_condition_field(...)`.
        since: The inventory format that introduced the layer. Older files get it when they are opened.
        survey_kind: A flight's assets are linked by position, a run's by measure along a rail.
        model_name: The model that detects it; a key of `surveys.models`.
        match_tolerance_m: The maximum distance between two sightings of one asset. Use about half the
            distance to the next asset of the class.
        coverage_margin_m: How far inside a survey's coverage an asset must lie to be reported as new or
            missing. The margin is never less than `match_tolerance_m`.
        move_threshold_m: For a flight's class, the largest displacement that counts as localization error.
        is_on_sleepers: Whether it repeats on every sleeper, so that a run may be linked one sleeper off.
            Its sightings then store that ambiguity in the hidden column `loose`.
        reports_changes: Whether differences between its sightings are written to `changes`.
        reports_coverage_gaps: For a run's class, whether track that only earlier runs covered is written
            to `changes` as `not_covered`.
        review_priority: The consequence of an asset with the status `review` and no fault.
        missing_priority: The consequence of a missing asset; None leaves it out of the review queue.
        correctable_fields: The fields that review offers for correction, the most likely first.
        comparable: Whether `compare` can match it with an owner's register.
    """

    name: str
    display_name: str
    description: str
    geometry: GeometryType
    fields: tuple[Field, ...]
    since: int
    survey_kind: Literal["flight", "run"]
    model_name: str
    match_tolerance_m: float
    coverage_margin_m: float = 0.0
    move_threshold_m: float = 0.75
    is_on_sleepers: bool = False
    reports_changes: bool = True
    reports_coverage_gaps: bool = False
    review_priority: Consequence = "record"
    missing_priority: Consequence | None = None
    correctable_fields: tuple[str, ...] = ()
    comparable: bool = True

    @property
    def fault_values(self) -> tuple[str, ...]:
        """The values of `condition` that are faults. Empty for a class without a condition."""
        return next((field.values[1:-1] for field in self.fields if field.name == "condition"), ())


def build_condition_field(*fault_values: str) -> Field:
    """Build the field `condition`, with the values `normal`, `fault_values` and `not_assessable`."""
    return Field(
        "condition", "TEXT", "Its state when last plainly seen", ("normal", *fault_values, "not_assessable")
    )


# Poles come first: the assets that they carry are linked after them.
_DECLARATIONS = (
    AssetClass(
        name="poles",
        display_name="pole",
        description="Poles, each at its foot",
        geometry="Point Z",
        fields=(Field("height_m", "REAL", "From foot to top"),),
        since=1,
        survey_kind="flight",
        model_name="structures",
        match_tolerance_m=2.0,
        missing_priority="safety",
        correctable_fields=("height_m",),
    ),
    AssetClass(
        name="insulators",
        display_name="insulator",
        description="Insulators",
        geometry="Point Z",
        fields=(POLE_ID,),
        since=1,
        survey_kind="flight",
        model_name="components",
        match_tolerance_m=1.0,
        coverage_margin_m=5.0,  # at the edge of a flight, only two distant photos show what a pole carries
        missing_priority="safety",
    ),
    AssetClass(
        name="equipment",
        display_name="equipment",
        description="Other equipment seen from the air",
        geometry="Point Z",
        fields=(
            Field(
                "kind",
                "TEXT",
                "What it is; a `switch` is a turnout",
                ("cantilever", "gantry", "signal", "switch", "electrical_component"),
            ),
            POLE_ID,
        ),
        since=1,
        survey_kind="flight",
        model_name="structures",
        match_tolerance_m=2.0,
        coverage_margin_m=5.0,
        move_threshold_m=1.5,
        missing_priority="fault",
        correctable_fields=("kind",),
    ),
    AssetClass(
        name="fasteners",
        display_name="fastener",
        description="Rail fasteners, up to four on a sleeper",
        geometry="Point",
        fields=(
            build_condition_field(*FAULTS),
            Field(
                "suspected_fault", "TEXT", "The fault that a `not_assessable` one may have", FAULTS, since=3
            ),
            Field("consecutive_faults", "INTEGER", "How many sleepers in a row have a fault here"),
            RAIL,
            SIDE,
            Field("sleeper", "INTEGER", "The sleeper's number within the survey"),
            Field("lateral_m", "REAL", "Metres from the track's centreline, positive to the right", since=2),
            Field("height_m", "REAL", "Metres above the top of rail, so negative", since=2),
        ),
        since=1,
        survey_kind="run",
        model_name="fasteners",
        match_tolerance_m=0.33,
        is_on_sleepers=True,
        reports_coverage_gaps=True,
        review_priority="planning",
        missing_priority="fault",
        correctable_fields=("condition",),
        comparable=False,
    ),
    AssetClass(
        name="rail_joints",
        display_name="joint",
        description="Welds and bolted joints",
        geometry="Point",
        fields=(RAIL,),
        since=1,
        survey_kind="run",
        model_name="marks",
        match_tolerance_m=1.5,
        review_priority="planning",
    ),
    AssetClass(
        name="rolling_marks",
        display_name="rolling mark",
        description="Rolling marks on the rail's web",
        geometry="Point",
        fields=(
            Field("text", "TEXT", "The mark after correction"),
            *ROLLING_MARK_FIELDS,
            Field("reading", "TEXT", "How well it was read", ("ok", "corrected", "partial", "unreadable")),
            Field("raw_text", "TEXT", "The characters as detected"),
            Field("corrections", "TEXT", "What was changed to make a valid mark"),
            Field("cost", "REAL", "The weighted edit cost of those changes"),
            Field("margin", "REAL", "How much more the next best valid mark costs"),
            RAIL,
            SIDE,
        ),
        since=1,
        survey_kind="run",
        model_name="marks",
        match_tolerance_m=1.2,
        reports_changes=False,  # renewal is reported on the rail segment, and a dirty mark is no change
        correctable_fields=(*_CORRECTABLE_MARK_FIELDS, "text", "track", "rail"),
        comparable=False,
    ),
    AssetClass(
        name="rail_segments",
        display_name="rail",
        description="Pieces of rail, drawn towards rising km",
        geometry="LineString",
        fields=(
            *ROLLING_MARK_FIELDS,
            RAIL,
            Field("km_from", "REAL", "The chainage of the start"),
            Field("km_to", "REAL", "The chainage of the end"),
            *MEASURE_FIELDS,
            Field("length_m", "REAL", "The length"),
            Field("marks", "INTEGER", "How many rolling marks were read on it"),
            Field("is_repair", "BOOLEAN", "Whether it is a short piece let into older rail"),
            Field("predecessor_id", "TEXT", "The `asset_id` of the piece of rail that lay here before"),
            *SERVICE_FIELDS,
            *MEASUREMENT_FIELDS,
        ),
        since=1,
        survey_kind="run",
        model_name="marks",
        match_tolerance_m=0.0,
        reports_coverage_gaps=True,
        review_priority="planning",
        correctable_fields=_CORRECTABLE_MARK_FIELDS,
    ),
)

ASSET_CLASSES = {asset_class.name: asset_class for asset_class in _DECLARATIONS}
FLIGHT_LAYERS = tuple(name for name, entry in ASSET_CLASSES.items() if entry.survey_kind == "flight")
RUN_LAYERS = tuple(name for name, entry in ASSET_CLASSES.items() if entry.survey_kind == "run")
POINT_LAYERS = tuple(name for name, entry in ASSET_CLASSES.items() if entry.geometry != "LineString")
