"""Data directories that ship with the package."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent


def get_resource_directory(name: str) -> Path:
    """Return `styles` or `sample_data`: beside the package in a checkout, inside it in a wheel."""
    inside = PACKAGE_DIRECTORY / name
    return inside if inside.is_dir() else PACKAGE_DIRECTORY.parent / name
