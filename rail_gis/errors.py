"""The exceptions that Rail GIS raises for expected failures."""


class RailGisError(Exception):
    """Base class. The message names the file or parameter, the cause and the fix."""


class InputError(RailGisError):
    """An input file, an option or an output path is invalid."""


class InventoryError(RailGisError):
    """An inventory or one of its snapshots cannot be opened, read or written."""


class InventoryLockedError(InventoryError):
    """Another program holds the inventory's lock. The call can be repeated later."""


class ModelError(RailGisError):
    """A model cannot be loaded or run."""


class UnusableImageError(InputError):
    """One image cannot be used. A survey lists it as skipped and goes on."""
