"""Constants of the engine, which the build writes to engine_constants.json."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

_CONSTANTS = json.loads(Path(__file__).with_suffix(".json").read_text("utf-8"))

EXPORT_FORMAT_LABELS: dict[str, str] = _CONSTANTS["export_format_labels"]  # by file suffix
INTERNAL_TABLE_PREFIX: str = _CONSTANTS["internal_table_prefix"]
NEW_ASSET_VALUES: dict[str, Any] = _CONSTANTS["new_asset_values"]
REVIEW_ACTIONS: dict[str, Any] = _CONSTANTS["review_actions"]  # by action name
