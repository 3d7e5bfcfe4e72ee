"""Prefetching of batches. Each step has its own seed, so that training can resume."""

import itertools
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset

from rail_gis.execution.executor import get_cpu_count
from rail_gis.training.data.sample import Sample, Sampler

_MAX_PROCESS_COUNT = 8  # each has its own render pool


@dataclass(frozen=True)
class BatchLoader(Dataset[list[Sample]]):
    sampler: Sampler
    seed: int
    size: int

    def __getitem__(self, step: int) -> list[Sample]:
        rng = np.random.default_rng([0, self.seed, step])
        return [self.sampler(rng) for _ in range(self.size)]

    def iter_batches(self, first_step: int, cores_are_free: bool) -> Iterator[list[Sample]]:
        """Yield batches. A GPU outpaces one thread, but only on Linux can workers inherit `sampler`."""
        if cores_are_free and sys.platform == "linux" and get_cpu_count() > 2:
            return self.iter_with_processes(first_step, min(get_cpu_count() - 1, _MAX_PROCESS_COUNT))
        return self.iter_with_thread(first_step)

    def iter_with_thread(self, first_step: int) -> Iterator[list[Sample]]:
        with ThreadPoolExecutor(1) as executor:
            pending = executor.submit(self.__getitem__, first_step)
            for step in itertools.count(first_step + 1):
                samples, pending = pending.result(), executor.submit(self.__getitem__, step)
                yield samples

    def iter_with_processes(self, first_step: int, count: int) -> Iterator[list[Sample]]:
        threads = cv2.getNumThreads()
        cv2.setNumThreads(0)  # OpenCV's threads do not survive a fork
        try:
            yield from DataLoader(
                self,
                batch_size=None,
                sampler=itertools.count(first_step),
                num_workers=count,
                collate_fn=list,
                multiprocessing_context="fork",
            )
        finally:
            cv2.setNumThreads(threads)
