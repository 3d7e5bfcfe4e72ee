"""Reading users' vector files through GDAL."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from rail_gis.errors import InputError


@dataclass(frozen=True)
class VectorFile:
    """A file or directory that GDAL reads. Get one from `open_vector_file`, which translates the errors."""

    path: Path

    def list_layers(self) -> dict[str, str | None]:
        """Return each layer's name and geometry type, such as `LineString`; None for a plain table."""
        return dict(pyogrio.list_layers(self.path).tolist())

    def read_layer(self, layer: str | None, **options: Any) -> pd.DataFrame:
        """Return a layer's rows, as a GeoDataFrame if it has geometry. Invalid geometry becomes None.

        Args:
            layer: The layer's name. None selects the first.
            **options: Keywords of `pyogrio.read_dataframe`.
        """
        return pyogrio.read_dataframe(self.path, layer, on_invalid="ignore", **options)


@contextmanager
def open_vector_file(path: Path) -> Iterator[VectorFile]:
    """Yield the file at `path`. The block ignores GDAL's warnings about M values and unusual field types.

    Raises:
        InputError: `path` does not exist, or a pyogrio call in the block fails.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file. Check its name and directory.")
    try:
        with warnings.catch_warnings(action="ignore"):
            yield VectorFile(path)
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"{path} cannot be read as a vector file: {error}. Save it as GeoPackage or GeoJSON."
        ) from error
