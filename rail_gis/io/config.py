"""Reading TOML and JSON files, with errors that name the line or key."""

import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rail_gis.errors import InputError
from rail_gis.io import limits


def read_text(path: Path, kind: str, limit_mb: int = limits.SETTINGS_MB) -> str:
    """Return the text of a UTF-8 file of at most `limit_mb`. `kind`, as `a run file`, is for messages."""
    limits.check_file_size(path, limit_mb, kind)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Give {kind}, saved as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error


def parse_toml(
    text: str, source: Path | str, hint: str, parse_float: Callable[[str], float] = float
) -> dict[str, Any]:
    """Parse a TOML document.

    Args:
        text: The document.
        source: Its file or name, for messages.
        hint: A sentence on the expected syntax, appended to a syntax error.
        parse_float: Converts the text of each float.

    Raises:
        InputError: The syntax is invalid, a line is too long, or the nesting is too deep.
    """
    lines = text.split("\n")
    for line_number, line in enumerate(lines, 1):
        if len(line) > limits.SETTINGS_LINE_CHARACTERS:  # a key's cost grows with its length squared
            raise InputError(
                f"{source}, line {line_number} has over {limits.SETTINGS_LINE_CHARACTERS} characters. "
                "Break it."
            )
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except RecursionError as error:
        raise InputError(f"{source}: its brackets are nested too deeply. Remove some.") from error
    except ValueError as error:
        match = re.search(r"\(at line (\d+), column \d+\)$", str(error))
        excerpt = f": {lines[int(match[1]) - 1].partition('#')[0].strip()[:60]!r}" if match else ""
        raise InputError(f"{source}: {error}{excerpt}. {hint}.") from error


def read_json[Model: BaseModel](
    path: Path, model: type[Model], kind: str, limit_mb: int = limits.SETTINGS_MB
) -> Model:
    """Return a JSON file's content, validated as `model`. See `read_text` for the other parameters."""
    try:
        return model.model_validate_json(read_text(path, kind, limit_mb))
    except ValidationError as error:
        raise InputError(f"{path}: it is not {kind}. Correct {describe_first_error(error)}.") from error


def describe_first_error(error: ValidationError) -> str:
    """Return the key path and message of the first validation error."""
    first_error = error.errors()[0]
    key_path = ".".join(map(str, first_error["loc"])) or "the file"
    return f"{key_path:.80}: {first_error['msg'].removeprefix('Value error, ')}"


def lowercase_keys(value: Any) -> Any:
    """Return a dict with its keys in lower case, and any other value unchanged."""
    if not isinstance(value, dict):
        return value
    lowered = {key.lower(): value for key, value in value.items()}
    if len(lowered) < len(value):
        raise ValueError("a key is given twice, in different letter case")
    return lowered
