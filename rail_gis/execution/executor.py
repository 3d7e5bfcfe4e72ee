"""Maps tasks over a thread pool or a Dask cluster, through the result cache."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2

from rail_gis.array_types import Array
from rail_gis.execution.dask_cluster import Cluster, open_cluster
from rail_gis.execution.result_cache import Arrays, load_or_compute, open_cache_directory


def get_cpu_count() -> int:
    """Return the number of cores that this process may use."""
    return int(cv2.getNumberOfCPUs())


@dataclass(frozen=True)
class WorkerPool:
    """Threads that run tasks, or wait for `cluster` to run them, and cache the results."""

    executor: Executor
    thread_count: int
    cache_directory: Path
    cluster: Cluster | None = None

    def get_cache_path(self, key: str) -> Path:
        """Return the file in which the result with `key` is cached."""
        return self.cache_directory / f"{key}.npz"

    def map_cached[Chunk](
        self,
        task: Callable[[Chunk], Arrays],
        chunks: Iterable[Chunk],
        key: Callable[[Chunk], str],
        has_large_chunks: bool = False,
    ) -> Iterator[Arrays]:
        """Yield `task(chunk)` for each chunk, in order, computing only the results that are not cached.

        Args:
            task: Computes one chunk's result. On a cluster it must be picklable.
            chunks: The inputs, which are consumed lazily.
            key: Returns a chunk's cache key. It must cover the chunk's input, the models and the settings.
            has_large_chunks: Whether chunks contain decoded images. If so, the local core count limits
                the number of pending chunks, whatever the cluster's size.
        """
        task = self.cluster.wrap_remote(task) if self.cluster else task
        pending: deque[Future[Arrays]] = deque()
        for chunk in chunks:
            pending.append(
                self.executor.submit(load_or_compute, task, chunk, self.get_cache_path(key(chunk)))
            )
            if len(pending) > 2 * (get_cpu_count() if has_large_chunks else self.thread_count):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def run_cached(self, task: Callable[[], Array], key: str) -> Array:
        """Return the array cached under `key`, or compute it by calling `task` in this thread."""
        return load_or_compute(lambda _: {"result": task()}, None, self.get_cache_path(key))["result"]


@contextmanager
def open_worker_pool(
    inventory: Path, survey_id: str, scheduler: str | None = None, inputs: Sequence[Path] = ()
) -> Iterator[WorkerPool]:
    """Yield a pool with one thread per core, whose cache is removed when the block succeeds.

    Args:
        inventory: The GeoPackage next to which the cache directory is created.
        survey_id: Identifies the cache, so that an interrupted survey resumes.
        scheduler: The address of a Dask scheduler whose workers run the tasks.
        inputs: Files that must exist on every worker.
    """
    with ExitStack() as stack:
        cache_directory = stack.enter_context(open_cache_directory(inventory, survey_id))
        # The cluster is closed before the threads are joined, since they may be blocked on dead workers.
        executor_stack = stack.enter_context(ExitStack())
        cluster = stack.enter_context(open_cluster(scheduler, inputs)) if scheduler else None
        # Two threads per remote thread hide the network latency.
        thread_count = 2 * cluster.thread_count if cluster else get_cpu_count()
        executor = ThreadPoolExecutor(thread_count)
        executor_stack.callback(executor.shutdown, cancel_futures=True)
        yield WorkerPool(executor, thread_count, cache_directory, cluster)
