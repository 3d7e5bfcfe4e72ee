"""Runs image tasks on a Dask cluster. Workers only read files, and return their results to the caller."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import rail_gis
from rail_gis.errors import InputError, RailGisError

_TIMEOUT_S = 30


@dataclass(frozen=True)
class Cluster:
    address: str
    client: Any
    inputs: Sequence[Path]  # one file of each source, which must exist on every worker

    @property
    def thread_count(self) -> int:
        return int(sum(self.client.nthreads().values()))

    def wrap_remote[Chunk, Result](self, task: Callable[[Chunk], Result]) -> Callable[[Chunk], Result]:
        """Return a function that runs `task` on a worker and blocks until its result arrives."""
        from distributed import KilledWorker

        # Submitted as a task, so the models are sent once. Scattered data would be lost with its worker.
        task_future = self.client.submit(
            partial(_VerifiedTask, task, rail_gis.__version__, self.inputs), pure=False
        )

        def run_remotely(chunk: Chunk) -> Result:
            try:
                result: Result = self.client.submit(
                    partial(_run_task, chunk), task_future, pure=False
                ).result()
            except (CancelledError, KilledWorker) as error:
                raise RailGisError(
                    f"{self.address}: the cluster lost the work ({error}). Check the workers' logs, and run "
                    "the command again, which resumes."
                ) from error
            return result

        return run_remotely


@dataclass(frozen=True)
class _VerifiedTask:
    """Verifies the worker's version and inputs before each call.

    A worker may join late. Without access to the inputs, it would report all its images as damaged.
    """

    task: Callable[[Any], Any]
    version: str
    inputs: Sequence[Path]

    def __call__(self, chunk: object) -> Any:
        if self.version != rail_gis.__version__:
            raise RailGisError(
                f"A worker has Rail GIS {rail_gis.__version__}. Install {self.version} on all."
            )
        for path in self.inputs:
            if not path.exists():
                raise RailGisError(
                    f"{path}: a worker cannot see it. Mount it under this path on all of them."
                )
        return self.task(chunk)


def _run_task(chunk: object, task: _VerifiedTask) -> Any:
    return task(chunk)


@contextmanager
def open_cluster(address: str, inputs: Sequence[Path]) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`, and wait for a worker. `inputs` must exist on every worker."""
    try:
        from dask import config
        from distributed import Client
    except ImportError as error:
        raise RailGisError("A scheduler needs Dask. Install Rail GIS with its `cluster` extra.") from error
    try:
        client = Client(address, timeout=_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there ({error}). Give its address like tcp://HOST:8786."
        ) from error
    with client, config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):  # a video's frames
        try:
            client.wait_for_workers(1, _TIMEOUT_S)
        except TimeoutError as error:
            raise RailGisError(f"{address}: it has no workers. Start `dask worker {address}`.") from error
        yield Cluster(address, client, inputs)
