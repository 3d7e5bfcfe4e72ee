"""What the user states about a register, where the file does not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.notation import Unit
from rail_gis.schema.asset_classes import ASSET_CLASSES

REGISTER_LAYERS = tuple(name for name, asset_class in ASSET_CLASSES.items() if asset_class.comparable)
"""The layers that a register can list."""


@dataclass(frozen=True)
class RegisterOptions:
    """The options for reading a register. `rail_gis.compare` documents the fields of the same names."""

    inventory: Path
    layer: str | None = None
    sheet: str | None = None
    route: str | None = None
    track: str | None = None
    crs: str | None = None
    unit: Unit | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.layer not in (None, *REGISTER_LAYERS):
            raise InputError(f"--layer {self.layer} is invalid. Choose from {', '.join(REGISTER_LAYERS)}.")


def build_layer_error(path: Path, layers: Sequence[str] = REGISTER_LAYERS) -> InputError:
    """Return the error for a register whose asset type cannot be inferred."""
    return InputError(f"{path} does not say what it lists. Give --layer: {', '.join(layers)}.")
