"""The format-independent representation of a labelled dataset, and helpers for its readers."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from rail_gis.array_types import Array
from rail_gis.errors import InputError, UnusableImageError
from rail_gis.geo.photogrammetry.exif import read_tags
from rail_gis.io import limits
from rail_gis.io.config import read_text
from rail_gis.vision.images import list_images

TRAIN, VAL, TEST = "train", "val", "test"
_SPLITS = {TRAIN: TRAIN, "training": TRAIN, VAL: VAL, "valid": VAL, "validation": VAL, TEST: TEST}


@dataclass(frozen=True)
class Annotation:
    """One label. Coordinates are normalized by the image's width and height."""

    name: str
    xyxy: Array
    outlines: list[Array] = field(default_factory=list)
    is_ignored: bool = False  # a crowd, or marked as difficult


@dataclass(frozen=True)
class AnnotatedImage:
    path: Path
    split: str | None
    annotations: list[Annotation]
    size_px: tuple[float, float] | None = None  # (width, height) as stated in the label file


@dataclass(frozen=True)
class Dataset:
    """A labelled dataset. `names` are its classes, and `skipped` maps each unusable file to the reason."""

    path: Path
    names: list[str]
    images: list[AnnotatedImage]
    skipped: dict[str, str]
    metres_per_px: float | None = None


def infer_split(path: Path, directory: Path) -> str | None:
    """Return the split that `path` names below `directory`: `valid/images` or `instances_val2017.json`."""
    tokens = re.findall("[a-z]+", "/".join(path.parts[len(directory.parts) :]).lower())
    return next((_SPLITS[word] for word in reversed(tokens) if word in _SPLITS), None)


def list_files(directory: Path, *suffixes: str) -> list[Path]:
    """List files recursively, shallowest first. Hidden files, such as macOS adds to a ZIP, are skipped."""
    matching = (path for path in directory.rglob("*") if path.suffix.lower() in suffixes and path.is_file())
    visible = (
        path for path in matching if not any(part[0] == "." for part in path.parts[len(directory.parts) :])
    )
    return sorted(visible, key=lambda path: (len(path.parts), path))


def read_label_text(path: Path) -> str:
    return read_text(path, "a label file", limits.COCO_MB)


def read_split_lists(directory: Path) -> dict[str, str]:
    """Map image names and stems to splits, from lists such as `train.txt` or `ImageSets/Main/val.txt`."""
    splits: dict[str, set[str]] = defaultdict(set)
    for path in list_files(directory, ".txt"):
        if split := _SPLITS.get(path.stem.lower().removeprefix("autosplit_")):
            for line in read_label_text(path).splitlines():
                name = PurePosixPath(line.strip().replace("\\", "/"))
                splits[name.name].add(split)
                splits[name.stem].add(split)
    return {stem: split_names.pop() for stem, split_names in splits.items() if len(split_names) == 1}


def read_oriented_size(path: Path) -> tuple[int, int]:
    """Return an image's (width, height) after EXIF orientation, as labelling tools display it."""
    try:
        tags = read_tags(path)
    except UnusableImageError as error:
        raise InputError(f"{path}: {error}.") from error
    width, height = tags.size_px
    return (height, width) if tags.get_number("Orientation") in (5, 6, 7, 8) else (width, height)


class ImageIndex:
    """Resolves the image names in label files, which are often paths on another machine."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in list_images(directory):
            for name in (path.name, path.stem):
                self._by_name[name.casefold()].append(path)

    def find_image(self, name: str, label_file: Path) -> Path | None:
        parts = PurePosixPath(name.replace("\\", "/").casefold()).parts
        split = infer_split(label_file, self._directory)

        def rank_candidate(path: Path) -> tuple[int, bool, int]:
            path_parts = [part.casefold() for part in path.parts]
            return (
                sum(tuple(path_parts[-count:]) == parts[-count:] for count in range(1, len(parts) + 1)),
                infer_split(path.parent, self._directory) == split,
                sum(path.is_relative_to(parent) for parent in label_file.parents),
            )

        candidates = sorted(
            self._by_name.get(parts[-1], []) if parts else [], key=rank_candidate, reverse=True
        )
        if len(candidates) > 1 and rank_candidate(candidates[0]) == rank_candidate(candidates[1]):
            raise InputError(
                f"{label_file}: {name} may be {candidates[0]} or {candidates[1]}. Remove one of them."
            )
        return candidates[0] if candidates else None
