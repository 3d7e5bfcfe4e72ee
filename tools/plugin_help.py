"""Conversion of the manual to HTML, for offline use in the plugin."""

import re
import shutil
from pathlib import Path

from markdown_it import MarkdownIt

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Rail GIS</title><style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em }
img { max-width: 100% } table { border-collapse: collapse } pre { overflow: auto }
td, th { border-bottom: 1px solid #ddd; padding: .3em .6em; text-align: left; vertical-align: top }
pre, code { background: #f4f4f4 }
</style>
"""


def write_help(docs_directory: Path, output_directory: Path) -> None:
    shutil.copytree(docs_directory / "images", output_directory / "images")
    for page in docs_directory.glob("*.md"):
        body = MarkdownIt().enable("table").render(page.read_text("utf-8"))
        body = re.sub(r'href="([\w-]+)\.md\b', r'href="\1.html', body)
        body = re.sub(r"<(h\d)>(.*)</\1>", _add_anchor, body)
        (output_directory / f"{page.stem}.html").write_text(_HEAD + body, "utf-8")


def _add_anchor(heading: re.Match[str]) -> str:
    anchor = re.sub(r"<.*?>|[^\w -]", "", heading[2]).lower().replace(" ", "-")
    return f'<{heading[1]} id="{anchor}">{heading[2]}</{heading[1]}>'
