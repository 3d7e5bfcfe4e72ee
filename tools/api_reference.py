"""Write docs/api.md from the docstrings of the public functions and their dataclasses."""

import dataclasses
import inspect
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rail_gis

PAGE = Path(__file__).resolve().parents[1] / "docs" / "api.md"
_INTRODUCTION = """\
# Python API reference

<!-- Written by `python -m tools.api_reference` from the docstrings. -->

Import these names from `rail_gis`. Each [command](architecture.md#commands-and-api) calls one function,
and its `--json` output holds the fields of that function's [result](#results-and-options). `progress` is
called with the stage, the items done and the total; raise from it to cancel.
"""
_SECTION_HEADING = re.compile(r"(?m)^(Args|Attributes|Returns|Raises|Yields):\n")
_MODULE_PREFIX = re.compile(r"\b(?:rail_gis|collections|pathlib|datetime|typing)(?:\.[a-z_0-9]+)*\.(?=\w)")


def render_page() -> str:
    """Return the page's Markdown."""
    members = {name: getattr(rail_gis, name) for name in sorted(rail_gis.__all__)}
    functions = {name: member for name, member in members.items() if inspect.isfunction(member)}
    errors = [member for member in members.values() if _is_error_class(member)]
    classes: dict[type, None] = {}
    for function in functions.values():
        _collect_dataclasses(function, classes)
    sections = [
        _INTRODUCTION,
        "## Functions\n",
        *(_render_function(name, function) for name, function in functions.items()),
        "## Results and options\n",
        *(_render_class(cls) for cls in sorted(classes, key=lambda cls: cls.__name__)),
        "## Exceptions\n",
        "".join(f"- `{error.__name__}`: {' '.join(error.__doc__.split())}\n" for error in errors),
    ]
    return "\n".join(sections)


def _is_error_class(member: Any) -> bool:
    return inspect.isclass(member) and issubclass(member, Exception)


def _collect_dataclasses(owner: Any, classes: dict[type, None]) -> None:
    """Add the dataclasses in the annotations of `owner` to `classes`, recursively."""
    for annotation in typing.get_type_hints(owner).values():
        for cls in _iter_types(annotation):
            if isinstance(cls, type) and dataclasses.is_dataclass(cls) and cls not in classes:
                classes[cls] = None
                _collect_dataclasses(cls, classes)


def _iter_types(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _iter_types(argument)


def _render_function(name: str, function: Any) -> str:
    signature = inspect.signature(function).format(max_width=100)
    signature = re.sub(r"<function (\w+) at 0x\w+>", r"\1", _MODULE_PREFIX.sub("", signature))
    signature = signature.replace("Callable[[str, int, int], None]", "Progress")
    return f"### `{name}`\n\n```python\n{name}{signature}\n```\n\n{_render_docstring(function)}"


def _render_class(cls: Any) -> str:
    names = ", ".join(f"`{field.name}`" for field in dataclasses.fields(cls))
    docstring = "" if cls.__doc__.startswith(f"{cls.__name__}(") else _render_docstring(cls)
    fields = "" if "Attributes:" in cls.__doc__ else f"Fields: {names}.\n"
    return "\n".join(filter(None, [f"### `{cls.__name__}`\n", docstring, fields]))


def _render_docstring(member: Any) -> str:
    """Convert a Google-style docstring to Markdown, with a list item for each parameter."""
    summary, *sections = _SECTION_HEADING.split(inspect.cleandoc(member.__doc__))
    paragraphs = [summary.strip()]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading in ("Args", "Attributes"):
            entries = (" ".join(entry.split()) for entry in re.split(r"\n    (?=\S)", body))
            paragraphs.append("\n".join(re.sub(r"^(.+?):", r"- `\1`:", entry) for entry in entries))
        else:
            paragraphs.append(f"**{heading}** {' '.join(body.split())}")
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
