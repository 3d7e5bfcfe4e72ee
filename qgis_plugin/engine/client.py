"""Client for the JSON Lines interface of the `rail-gis` command."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from .process_runner import ProgressMonitor, TaskCancelledError, TaskError, start_process

Command = Sequence[object]
"""The arguments after `rail-gis`. Each is converted with `str`, and `--json` is appended."""

_KILL_DELAY_S = 4.0


def run_command(
    program: Path, command: Command, monitor: ProgressMonitor, output_inventory: Path | None = None
) -> Any:
    """Run an engine command and block until it exits.

    Args:
        program: Path of the `rail-gis` executable.
        command: The subcommand and its arguments.
        monitor: Receives progress and signals cancellation.
        output_inventory: The inventory that the command modifies. An interrupted write is rolled back.

    Returns:
        The decoded `result` event, whose type `results.py` declares for each command.

    Raises:
        TaskError: The engine reported an error, crashed or could not be started.
        TaskCancelledError: `monitor` requested cancellation.
    """
    try:
        return _run_process(program, command, monitor)
    except (TaskError, TaskCancelledError):
        if output_inventory and needs_recovery(output_inventory):
            with suppress(TaskError):  # the journal belongs to another active writer
                _run_process(program, ["info", output_inventory], ProgressMonitor())
        raise


def needs_recovery(inventory: Path) -> bool:
    """Return whether `inventory` has a rollback journal, which makes it unreadable for QGIS."""
    return inventory.with_name(f"{inventory.name}-journal").exists()


def _run_process(program: Path, command: Command, monitor: ProgressMonitor) -> dict[str, Any]:
    arguments = [str(argument) for argument in command]
    arguments.insert(arguments.index("--") if "--" in arguments else len(arguments), "--json")
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as stderr_file:
        try:
            with start_process(
                [program, *arguments], monitor, kill_delay_s=_KILL_DELAY_S, stderr=stderr_file
            ) as process:
                event = _read_final_event(process.stdout or (), monitor)
        except OSError as error:
            raise TaskError(
                f"The engine {program} cannot be started: {error.strerror}. Set it up again under Engine."
            ) from error
        stderr_file.seek(0)
        log = stderr_file.read().strip()
    if event.pop("event", None) == "result":
        return event
    if monitor.is_cancelled():
        raise TaskCancelledError
    raise TaskError(event.get("message") or _format_crash_message(process.returncode, log), log)


def _read_final_event(lines: Iterable[str], monitor: ProgressMonitor) -> dict[str, Any]:
    """Forward progress events to `monitor`, and return the first other event, or an empty dictionary.

    Returning early closes the pipe, so the engine exits at its next progress event on every platform.
    """
    for line in lines:
        if not (line.startswith('{"event"') and line.endswith("}\n")):
            continue
        event: dict[str, Any] = json.loads(line)
        if event["event"] != "progress":
            return event
        if monitor.is_cancelled() and event["done"] + 1 < event["total"]:  # more progress events will follow
            break
        monitor.report_progress(event["stage"], event["done"], event["total"])
    return {}


def _format_crash_message(exit_code: int, log: str) -> str:
    last_line = log.rpartition("\n")[2]
    if exit_code == 2:  # usage error
        return last_line.removeprefix("Error: ")
    cause = last_line if exit_code == 1 else f"Exit code {exit_code}; it may have run out of memory."
    return f"The engine stopped unexpectedly. {cause}\nNo partial result was saved. You can run it again."
