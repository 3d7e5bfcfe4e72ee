"""Specifications of the engine's commands, which the build writes to commands.json."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, TypedDict


class _KindSpecificKeys(TypedDict, total=False):
    alternative: str | None  # the option that may be given instead; one of the two is required
    choices: list[str]
    filter: str  # file dialog filter
    layer_option: str  # the option that a field belongs to


class OptionSpec(_KindSpecificKeys):
    name: str
    kind: str
    flags: list[str]  # empty for a positional argument; a Boolean's second flag negates it
    label: str
    help: str
    default: Any
    min: float | None
    max: float | None
    required: bool
    advanced: bool
    multiple: bool  # accepts a list


class CommandSpec(TypedDict):
    name: str
    subcommand: list[str]  # such as ["simulate", "run"]
    title: str
    group: str
    help: list[str]  # paragraphs
    parameters: list[OptionSpec]
    outputs: dict[str, str]  # kind by result field


COMMANDS: list[CommandSpec] = json.loads(Path(__file__).with_name("commands.json").read_text("utf-8"))


def get_option_choices(command: str, option: str) -> list[str]:
    """Return the values that the engine accepts for `option` of `command`."""
    options = [
        option_spec for spec in COMMANDS if spec["name"] == command for option_spec in spec["parameters"]
    ]
    return [
        choice
        for option_spec in options
        if option_spec["name"] == option
        for choice in option_spec["choices"]
    ]
