"""The track, the rail and the typed text of each photo, from directory names and the user's table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rail_gis.errors import InputError
from rail_gis.io.tables import normalize_name, read_table

TABLE_NAME = "photos.csv"

_COLUMNS = {
    "photo": ("photo", "file", "image", "name", "filename"),
    "track": ("track", "gleis"),
    "rail": ("rail", "schiene"),
    "text": ("text", "mark"),
}
_RAILS = {"left": "left", "l": "left", "links": "left", "right": "right", "r": "right", "rechts": "right"}
_RAIL_WORD = re.compile(r"\b(left|right|links|rechts)\b(?: rail\b)?", re.IGNORECASE)
_TRACK_WORD = re.compile(r"\b(?:track|gleis) ?((?:(?:left|right) )?\d+[a-z]?\b|(?<= )\w+)", re.IGNORECASE)


@dataclass(frozen=True)
class PhotoLabel:
    """What the user states about one photo. None is not stated."""

    track: str | None = None
    rail: str | None = None
    text: str | None = None


def read_labels(directory: Path, paths: Sequence[Path], table: Path | None) -> dict[Path, PhotoLabel]:
    """Return the label of each of `paths`. A cell of `table` takes precedence over a directory's name.

    Args:
        directory: The photos' directory. Its own name counts, as do those of its subdirectories.
        paths: The photos, under `directory`.
        table: A CSV file with the column `photo`, and any of `track`, `rail` and `text`.

    Raises:
        InputError: A row of `table` names no photo or several, repeats one, or has an invalid `rail`.
    """
    labels = {
        path: _parse_directory_names([directory.resolve().name, *path.relative_to(directory).parts[:-1]])
        for path in paths
    }
    if table is None:
        return labels
    paths_by_name: dict[str, list[Path]] = {}
    for path in paths:
        for name in {path.relative_to(directory).as_posix(), path.name, path.stem}:
            paths_by_name.setdefault(normalize_name(name), []).append(path)
    cells = read_table(table, _COLUMNS, required=["photo"], text=list(_COLUMNS)).cells
    listed: set[Path] = set()
    for line, row in cells.iterrows():
        values = row.dropna().to_dict()
        name = values.pop("photo", "")
        matches = paths_by_name.get(normalize_name(name.replace("\\", "/")), [])
        if len(matches) != 1 or matches[0] in listed:
            cause = "is listed twice" if len(matches) == 1 else f"names {len(matches)} photos in {directory}"
            raise InputError(f"{table}, line {line}: {name!r} {cause}. Give each photo's relative path once.")
        if "rail" in values:
            if (rail := values["rail"].casefold().removesuffix(" rail")) not in _RAILS:
                raise InputError(f"{table}, line {line}: rail is {values['rail']!r}. Write left or right.")
            values["rail"] = _RAILS[rail]
        listed.add(matches[0])
        labels[matches[0]] = replace(labels[matches[0]], **values)
    return labels


def _parse_directory_names(names: Sequence[str]) -> PhotoLabel:
    """Find `track 2` and `left` in `names`, the innermost last. A name with both rails states neither."""
    label = PhotoLabel()
    for name in names:
        words = re.sub(r"[\s_,-]+", " ", name)
        if track := _TRACK_WORD.search(words):
            label = replace(label, track=track[1])
        if rails := {_RAILS[word.casefold()] for word in _RAIL_WORD.findall(_TRACK_WORD.sub("", words))}:
            label = replace(label, rail=rails.pop() if len(rails) == 1 else None)
    return label
