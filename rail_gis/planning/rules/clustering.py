"""Detection of clusters of findings along one rail."""

from collections.abc import Sequence


def find_clusters(intervals_m: Sequence[tuple[float, float]], count: int, within_m: float) -> list[range]:
    """Return the index ranges of the unions of overlapping windows of `count` intervals within `within_m`.

    `intervals_m` holds start and end measures, in order of the start.
    """
    clusters: list[range] = []
    for start in range(len(intervals_m) - count + 1):
        if intervals_m[start + count - 1][1] - intervals_m[start][0] <= within_m:
            first = clusters.pop().start if clusters and start < clusters[-1].stop else start
            clusters.append(range(first, start + count))
    return clusters
