"""Output of every command: progress, then a result or an error."""

import dataclasses
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import typer

from rail_gis.errors import RailGisError
from rail_gis.io.atomic_write import translate_os_errors
from rail_gis.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from rail_gis.survey import SurveyResult

MAX_SKIPPED_LINES = 10


def run_command[Result](
    operation: Callable[[Progress], Result], format_result: Callable[[Result], str], as_json: bool
) -> None:
    """Call `operation` and print the dataclass that it returns. A `RailGisError` exits with status 2."""
    try:
        with translate_os_errors(), _open_json_progress() if as_json else _open_progress_bars() as progress:
            result: Any = operation(progress)
    except RailGisError as error:
        if as_json:
            _print_event({"event": "error", "message": str(error)})
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from error
    if as_json:
        _print_event({"event": "result", **dataclasses.asdict(result)})
    else:
        print(format_result(result))


def format_survey_result(result: SurveyResult, title: str | None = None) -> str:
    lines = [title or f"{result.images} images processed into {result.inventory}"]
    lines += [f"  {layer.replace('_', ' '):<14}{count:>7}" for layer, count in result.assets.items()]
    lines.append(f"  {'to review':<14}{result.to_review:>7}")
    if result.changes:
        counts = (f"{count} {change.replace('_', ' ')}" for change, count in result.changes.items())
        lines.append(f"Since the previous survey: {', '.join(counts)}")
    skipped = [f"Skipped {skip.item}: {skip.reason}" for skip in result.skipped]
    lines += truncate_lines(skipped, MAX_SKIPPED_LINES, "see the inventory's table `skipped`")
    return "\n".join([*lines, *format_warnings(result.warnings)])


def format_warnings(warnings: list[str]) -> list[str]:
    return [f"Warning: {warning}" for warning in warnings]


def truncate_lines(lines: list[str], max_count: int, hint: str = "--json lists them all") -> list[str]:
    """Return the first `max_count` lines. If there are more, add a line with their count and `hint`."""
    omitted_count = len(lines) - max_count
    return [*lines[:max_count], f"... and {omitted_count} more: {hint}."] if omitted_count > 0 else lines


def _print_event(event: dict[str, Any]) -> None:
    print(json.dumps(event, default=str), flush=True)


@contextmanager
def _open_json_progress() -> Iterator[Progress]:
    yield lambda stage, done, total: _print_event(
        {"event": "progress", "stage": stage, "done": done, "total": total}
    )


@contextmanager
def _open_progress_bars() -> Iterator[Progress]:
    """Yield a callback that imports Rich on its first call, so that short commands start faster."""
    with ExitStack() as stack:

        @cache
        def get_bars() -> Any:
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            return stack.enter_context(rich.progress.Progress(console=console, transient=True))

        get_task_id = cache(lambda stage: get_bars().add_task(stage))

        def report_progress(stage: str, done: int, total: int) -> None:
            get_bars().update(get_task_id(stage), completed=done, total=total)

        yield report_progress if sys.stderr.isatty() else ignore_progress
