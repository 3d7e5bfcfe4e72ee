"""Formatting of engine results for display."""

from __future__ import annotations

from .results import (
    CompletionResult,
    ImportResult,
    PlanResult,
    RemovalResult,
    RouteResult,
    RunCheckResult,
    SkippedInput,
    SurveyResult,
)

_MAX_LINE_COUNT = 5


def format_title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{layer.replace('_', ' ')} {count:,}" for layer, count in counts.items()) or "nothing"


def format_survey_result(result: SurveyResult) -> list[str]:
    skipped = [f"Skipped {skip['item']}: {skip['reason']}" for skip in result["skipped"]]
    return [
        f"{result['images']:,} images processed. Found: {format_counts(result['assets'])}.",
        f"To review: {result['to_review']:,}.",
        *_truncate_lines(skipped, "more: see the table Skipped"),
    ]


def format_plan_result(plan: PlanResult) -> list[str]:
    years = [f"{year['cost']:,.0f} {plan['currency']} in {year['year']}" for year in plan["years"]]
    lines = [f"Programme: {'; '.join(years)}." if years else "No work falls into the programme."]
    gaps = [
        f"{gap['subject']} {gap['km']:.2f} of {gap['of_km']:.2f} km"
        for gap in plan["unassessed"]
        if gap["km"]
    ]
    lines += [f"Not assessed: {'; '.join(gaps)}."] if gaps else []
    return lines + ([plan["examples"]] if plan["examples"] else [])


def format_import_result(result: ImportResult) -> list[str]:
    verb = "Imported" if result["survey_id"] else "To import"
    lines = [
        f"{result['rows']:,} row{'s' * (result['rows'] != 1)}. {verb}: {format_counts(result['imported'])}."
    ]
    if result["contradictions"]:
        lines.append(f"Contradicted by surveys: {result['contradictions']:,}. See the layer Changes.")
    return lines + _format_skipped_rows(result["skipped"])


def format_completion_result(result: CompletionResult) -> list[str]:
    return [
        f"Orders done: {len(result['completed']):,}, and in part: {len(result['partial']):,}. "
        f"Rail renewed: {result['renewed_m']:,.0f} m. Assets repaired: {result['repaired']:,}.",
        *_format_skipped_rows(result["skipped"]),
        "Plan again to update the programme.",
    ]


def _format_skipped_rows(skipped: list[SkippedInput]) -> list[str]:
    return _truncate_lines([f"Skipped {skip['item']}: {skip['reason']}" for skip in skipped], "more")


def format_removal_result(result: RemovalResult) -> list[str]:
    retained = f"{result['kept']:,} assets that only it observed are retained, because users edited them."
    undo_hint = "To undo this, run Restore a snapshot in the Processing toolbox."
    return [f"{result['name']} is removed.", *([retained] if result["kept"] else []), undo_hint]


def format_run_check_result(result: RunCheckResult) -> list[str]:
    cameras = [
        f"{camera['name']}: {camera['frames']:,} frames, {camera['mm_per_px']} mm per pixel"
        + (f", km {camera['km_from']} to {camera['km_to']}" if camera["km_from"] else "")
        for camera in result["cameras"]
    ]
    skipped = [f"Would skip {skip['item']}: {skip['reason']}" for skip in result["skipped"]]
    return cameras + _truncate_lines(skipped, "more")


def format_route_result(result: RouteResult) -> list[str]:
    no_chainage_note = " It has no chainage, so km is measured from the line's start."
    routes = [
        f"Route {route['route']} loaded, km {route['km_from']} to {route['km_to']}."
        + (no_chainage_note if route["basis"] == "length" else "")
        for route in result["routes"]
    ]
    posts = [f"Post {post['km_text']} rejected: {post['reason']}" for post in result["rejected_posts"]]
    return _truncate_lines(routes, "more routes") + _truncate_lines(posts, "more rejected posts")


def _truncate_lines(lines: list[str], suffix: str) -> list[str]:
    return (
        lines
        if len(lines) <= _MAX_LINE_COUNT
        else [*lines[:_MAX_LINE_COUNT], f"… and {len(lines) - _MAX_LINE_COUNT:,} {suffix}."]
    )
