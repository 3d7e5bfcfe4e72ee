"""The progress callback of long-running functions."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the number of items done and the total. Raise from it to cancel."""


def ignore_progress(stage: str, done: int, total: int) -> None:
    """Report nothing."""
