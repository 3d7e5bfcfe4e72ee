"""Types of the engine's JSON results.

Each declares the fields that the plugin reads. A test checks them against the engine's dataclasses.
"""

from __future__ import annotations

from typing import Any, TypedDict


class SkippedInput(TypedDict):
    item: str
    reason: str


class SurveyResult(TypedDict):
    """Result of `drone` and `vehicle`."""

    images: int
    assets: dict[str, int]
    to_review: int
    skipped: list[SkippedInput]
    warnings: list[str]


class DemoResult(TypedDict):
    """Result of `demo`."""

    flight: SurveyResult
    run: SurveyResult


class CameraCheck(TypedDict):
    name: str
    frames: int
    mm_per_px: float
    km_from: str | None
    km_to: str | None


class RunCheckResult(TypedDict):
    """Result of `check-run`."""

    placed: bool
    cameras: list[CameraCheck]
    skipped: list[SkippedInput]
    warnings: list[str]


class LoadedRoute(TypedDict):
    route: str
    km_from: str
    km_to: str
    basis: str


class RejectedPost(TypedDict):
    km_text: str
    reason: str


class RouteResult(TypedDict):
    """Result of `route`."""

    routes: list[LoadedRoute]
    rejected_posts: list[RejectedPost]
    warnings: list[str]


class LocateResult(TypedDict):
    """Result of `locate`."""

    lon: float
    lat: float


class SurveyInfo(TypedDict):
    survey_id: str
    name: str
    surveyed_on: str | None
    images: int


class InventoryInfo(TypedDict):
    """Result of `info`."""

    routes: list[str]
    surveys: list[SurveyInfo]


class RemovalResult(TypedDict):
    """Result of `remove`."""

    name: str
    kept: int


class ReviewAction(TypedDict):
    name: str
    label: str
    description: str
    updates: dict[str, Any]


class QueueEntry(TypedDict):
    layer: str
    asset_id: str
    title: str
    why: str
    fields: list[str]
    actions: list[ReviewAction]


class QueueInterval(TypedDict):
    title: str
    consequence: str
    items: list[QueueEntry]


class UnconfirmedSign(TypedDict):
    sign: str
    steel_grade: str | None
    length_m: float


class ReviewResult(TypedDict):
    """Result of `review`."""

    total: int
    listed: int
    counts: dict[str, int]
    stretches: list[QueueInterval]
    signs: list[UnconfirmedSign]


class LayerAdaptation(TypedDict):
    layer: str
    adopted: bool
    explanation: str
    rescored: int
    changed: int


class AdaptationResult(TypedDict):
    """Result of `adapt`."""

    layers: list[LayerAdaptation]


class SignResult(TypedDict):
    """Result of `confirm-sign`."""

    sign: str
    steel_grade: str


class ErrorRate(TypedDict):
    text: str
    in_use: bool
    answered: int


class SpotCheckResult(TypedDict):
    """Result of `spot-check`."""

    drawn: int
    open: int
    rates: list[ErrorRate]
    warnings: list[str]


class LocalizationResult(TypedDict):
    """Result of `place`."""

    layer: str
    kind: str | None
    x: float
    y: float
    z: float
    height_m: float | None
    accuracy_m: float


class PlanYear(TypedDict):
    year: int | None
    cost: float


class AssessmentGap(TypedDict):
    subject: str
    km: float | None
    of_km: float | None


class PlanResult(TypedDict):
    """Result of `plan`."""

    currency: str
    examples: str | None
    years: list[PlanYear]
    unassessed: list[AssessmentGap]
    warnings: list[str]


class ImportResult(TypedDict):
    """Result of `import`."""

    rows: int
    columns: dict[str, str]  # field -> heading
    unread: list[str]
    fields: list[str]
    examples: dict[str, list[str]]  # by heading
    imported: dict[str, int]
    survey_id: str | None  # None in a preview
    contradictions: int
    skipped: list[SkippedInput]
    warnings: list[str]
    error: str | None


class CompletionResult(TypedDict):
    """Result of `complete`."""

    completed: list[str]
    partial: list[str]
    renewed_m: float
    repaired: int
    skipped: list[SkippedInput]
    warnings: list[str]


class ReportResult(TypedDict):
    """Result of `report`."""

    report: str
    warnings: list[str]


class BandSegment(TypedDict):
    fid: int
    from_m: float
    to_m: float
    km_text: str
    text: str
    steel_grade: str | None
    grade_is_sure: bool
    grade_colour: str
    year: int | None
    laid_year: int | None


class BandPosition(TypedDict):
    measure_m: float
    text: str


class BandTick(BandPosition):
    every_m: float


class BandPoint(BandPosition):
    fid: int
    offset_m: float
    km_text: str
    colour: str


class BandOrder(TypedDict):
    fid: int
    order_id: str
    priority: int
    rail: str | None
    from_m: float
    to_m: float
    text: str
    colour: str


class BandLane(TypedDict):
    name: str
    pieces: list[BandSegment]
    faults: list[BandPoint]
    fasteners_seen_m: list[list[float]]


class BandResult(TypedDict):
    """Result of `band`."""

    route: str
    lanes: list[BandLane]
    poles: list[BandPoint]
    orders: list[BandOrder]
    ticks: list[BandTick]
    jumps: list[BandPosition]


class ExportResult(TypedDict):
    """Result of `export`."""

    output: str
    files: list[str]
    layers: dict[str, int]
    warnings: list[str]


class LayerComparison(TypedDict):
    layer: str
    counts: dict[str, int]


class ComparisonResult(TypedDict):
    """Result of `compare`."""

    rows: int
    unread: list[str]
    layers: list[LayerComparison]
    warnings: list[str]


class LabeledModel(TypedDict):
    model: str


class LabelResult(TypedDict):
    """Result of `labels`."""

    models: list[LabeledModel]
    notes: list[str]


class TrainingResult(TypedDict):
    """Result of `train`."""

    adopted: bool
    verdict: str
    scored_on: str
    curves: str
    classes: dict[str, dict[str, float | None]]
    notes: list[str]
