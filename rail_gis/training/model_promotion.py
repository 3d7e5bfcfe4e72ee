"""Atomic replacement of a model in a models directory."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

PREVIOUS = "previous"
_SUFFIXES = (".onnx", ".pt", ".json", ".png")


def list_model_files(name: str, directory: Path) -> list[Path]:
    """List the weights, cards and curves of a model, including its ensemble members."""
    return sorted(path for path in directory.glob(f"{name}.*") if path.suffix in _SUFFIXES)


def promote_model(name: str, staged: Path, directory: Path) -> None:
    """Replace the model in `directory` by the one in `staged`, and back up the old one.

    Renaming `staged`, which must be on the same file system, commits the change. `load_model` then reads
    the hidden directory until `finish_promotion` has copied its files.
    """
    if old_files := list_model_files(name, directory):
        (directory / PREVIOUS).mkdir(exist_ok=True)
        _archive_previous(name, directory / PREVIOUS)
        for path in old_files:
            shutil.copy2(path, directory / PREVIOUS)
    staged.rename(directory / f".{name}.adopting")
    finish_promotion(name, directory)


def _archive_previous(name: str, previous_directory: Path) -> None:
    """Move a model to a timestamped subdirectory, since it may be the only copy of a user's weights."""
    archive_directory = previous_directory / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}"
    for path in list_model_files(name, previous_directory):
        archive_directory.mkdir(exist_ok=True)
        path.move_into(archive_directory)


def finish_promotion(name: str, directory: Path) -> None:
    """Complete a committed promotion, if there is one."""
    committed, obsolete = directory / f".{name}.adopting", directory / f".{name}.adopted"
    shutil.rmtree(obsolete, ignore_errors=True)
    if not committed.is_dir():
        return
    new_files = [shutil.copyfile(path, directory / path.name) for path in list_model_files(name, committed)]
    for path in set(list_model_files(name, directory)).difference(new_files):
        path.unlink()
    shutil.rmtree(committed.rename(obsolete), ignore_errors=True)
