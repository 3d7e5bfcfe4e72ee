"""Temporary files for a run's detections and rows, which do not all fit in memory."""

import os
import pickle
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

INTERVAL_M = 500.0


class StagingList[Item]:
    """An append-only list in `file`, which other lists may share. Iteration loads one item at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets = array("q")

    def add_items(self, items: Iterable[Item]) -> None:
        for item in items:
            self._offsets.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[Item]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)


class SpillBuffer[Item]:
    """Accepts items in any order of measure, since a vehicle may reverse, and returns them by interval."""

    def __init__(self, file: IO[bytes]) -> None:
        self._intervals: dict[int, StagingList[Item]] = defaultdict(lambda: StagingList(file))

    def add_item(self, measure_m: float, item: Item) -> None:
        self._intervals[int(measure_m // INTERVAL_M)].add_items([item])

    def iter_intervals(self) -> Iterator[tuple[float, list[Item]]]:
        """Yield each non-empty interval's end measure and its items in insertion order, by rising measure."""
        for index in sorted(self._intervals):
            yield (index + 1) * INTERVAL_M, list(self._intervals[index])


@contextmanager
def open_spill_buffer(directory: Path) -> Iterator[SpillBuffer[Any]]:
    # The file has no name, so no other process can write a pickle into it.
    with tempfile.TemporaryFile(dir=directory) as file:
        yield SpillBuffer(file)
