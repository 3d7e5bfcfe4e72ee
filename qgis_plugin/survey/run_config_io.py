"""Reading and writing of run.toml. Validation is left to the engine."""

from __future__ import annotations

import json
import re
import sys
from datetime import date, time
from itertools import count
from pathlib import Path
from typing import Any

from ..engine.input_files import write_text_atomically
from ..engine.process_runner import TaskError

if sys.version_info >= (3, 11):
    import tomllib
else:
    from .. import tomli as tomllib  # vendored by the build

RUN_CONFIG_NAME = "run.toml"
TomlTable = dict[str, Any]
_HEADER = "# Written by the Rail GIS plugin.\n"
VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mts")
LOG_SUFFIXES = (".csv", ".gpx", ".nmea", ".log")


def read_run_config(directory: Path) -> TomlTable:
    """Return the run.toml in `directory` or, if there is none, a draft inferred from its files."""
    path = directory / RUN_CONFIG_NAME
    if not path.exists():
        return _infer_run_config(directory)
    try:
        config: TomlTable = _lowercase_keys(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError) as error:
        raise TaskError(
            f"{path} cannot be read: {error}. Correct it in a text editor, or delete it."
        ) from error
    for name in ("camera", "tracks"):
        if isinstance(config.get(name), dict):  # [name] instead of [[name]]
            config[name] = [config[name]]
        if not _is_table_list(config.get(name) or [{}]):
            raise TaskError(
                f"{path}: `{name}` must be an array of tables, each headed [[{name}]]. "
                "Correct it in a text editor, or delete it."
            )
    return config


def write_run_config(directory: Path, config: TomlTable, base_config: TomlTable) -> Path | None:
    """Write run.toml, after backing up a file whose comments or values would otherwise be lost.

    Args:
        directory: The run's directory.
        config: The values to write.
        base_config: The values that `config` was edited from. A file with other values is backed up.

    Returns:
        The backup's path, or None if none was needed.
    """
    path, backup = directory / RUN_CONFIG_NAME, None
    if path.exists():
        stored_config, text = read_run_config(directory), path.read_text("utf-8-sig")
        if stored_config == config:
            return None
        if stored_config != base_config or text != _HEADER + _format_toml(stored_config):
            candidates = (path.with_name(f"{RUN_CONFIG_NAME}.{number}.bak") for number in count(1))
            backup = next(candidate for candidate in candidates if not candidate.exists())
            write_text_atomically(backup, text)
    write_text_atomically(path, _HEADER + _format_toml(config))
    return backup


def is_gopro_video(path: Path) -> bool:
    return bool(re.fullmatch(r"(?i)(G[HXP]\d{6}|GOPR\d{4})\.mp4", path.name))


def _infer_run_config(directory: Path) -> TomlTable:
    entries = sorted(entry for entry in directory.iterdir() if not entry.name.startswith("."))
    cameras = [
        {"name": entry.name if entry.is_dir() else entry.stem, "frames": entry.name}
        for entry in entries
        if entry.is_dir() or entry.suffix.lower() in VIDEO_SUFFIXES
    ]
    logs_by_preference = [
        *([entry.name for entry in entries if entry.suffix.lower() == suffix] for suffix in LOG_SUFFIXES),
        [entry.name for entry in entries if is_gopro_video(entry)],  # it has embedded GPS
    ]
    logs = next(filter(None, logs_by_preference), list[str]())
    return {"camera": cameras[:8] or [{}]} | ({"odometry": logs[0]} if len(logs) == 1 else {})


def _lowercase_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.lower(): _lowercase_keys(element) for key, element in value.items()}
    return [_lowercase_keys(element) for element in value] if isinstance(value, list) else value


def _is_table_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(element, dict) for element in value)


def _format_toml(config: TomlTable) -> str:
    table_lists = {key: value for key, value in config.items() if _is_table_list(value)}
    lines = [_format_key_value(key, value) for key, value in config.items() if key not in table_lists]
    for key, tables in table_lists.items():
        for table in tables:
            lines += ["", f"[[{_format_key(key)}]]", *(_format_key_value(*pair) for pair in table.items())]
    return "\n".join(lines) + "\n"


def _format_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _format_literal(key)


def _format_key_value(key: str, value: Any) -> str:
    return f"{_format_key(key)} = {_format_literal(value)}"


def _format_literal(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_format_key_value(*pair) for pair in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_literal, value))}]"
    if isinstance(value, (date, time)):
        return value.isoformat()
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
