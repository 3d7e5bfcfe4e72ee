"""Removal of local directory names from text that leaves the machine in an export or a report."""

import re
import sqlite3
from collections.abc import Callable
from pathlib import PureWindowsPath

# The fields that the engine fills with paths, or with messages that may quote one.
PATH_FIELDS = {("surveys", "source"), ("surveys", "warnings"), ("skipped", "item"), ("skipped", "reason")}

# An absolute POSIX, Windows or UNC path up to its last separator.
_DIRECTORIES = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:)?[\\/]+(?:[^\\/\s][^\\/:;\n]*[\\/]+)+""")


def create_path_redactor(db: sqlite3.Connection) -> Callable[[str | None], str | None]:
    """Return a function that reduces each absolute path in a text to its last component."""
    sources = {
        source: PureWindowsPath(source).name  # accepts both separators
        for (source,) in db.execute("SELECT source FROM surveys WHERE source <> ''")
    }

    def redact_paths(text: str | None) -> str | None:
        return sources[text] if text in sources else text and _DIRECTORIES.sub("", text)

    return redact_paths
