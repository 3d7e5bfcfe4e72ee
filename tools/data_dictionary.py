"""Rewrite the data dictionary at the end of docs/inventory.md from the schema."""

from collections.abc import Iterable
from pathlib import Path

from rail_gis.schema.layers import ASSETS, COMMON_FIELDS, LAYERS, Field

PAGE = Path(__file__).resolve().parents[1] / "docs" / "inventory.md"
_MARK = "<!-- The rest is written by tools/data_dictionary.py from rail_gis/schema/. -->\n"


def render_page() -> str:
    shared = (ASSETS["poles"].fields[0], *COMMON_FIELDS)
    sections = [
        PAGE.read_text("utf-8").partition(_MARK)[0] + _MARK,
        f"### Every asset layer\n\n{_format_field_table(shared)}",
    ]
    for name, layer in LAYERS.items():
        fields = (field for field in layer.fields if name not in ASSETS or field not in shared)
        sections.append(
            f"### `{name}`\n\n{layer.description} ({layer.geometry or 'no geometry'}).\n\n"
            + _format_field_table(fields)
        )
    return "\n".join(sections)


def _format_field_table(fields: Iterable[Field]) -> str:
    lines = ["| Field | Type or values | Meaning |\n|---|---|---|\n"]
    for field in fields:
        type_text = ", ".join(f"`{value}`" for value in field.values) or field.type.lower()
        lines.append(f"| `{field.name}` | {type_text} | {field.description} |\n")
    return "".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
