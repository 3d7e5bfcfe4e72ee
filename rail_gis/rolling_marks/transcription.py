"""The characters of one mark as they were read, and their notation in text."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rail_gis.errors import InputError
from rail_gis.io import limits

Symbols = tuple[str, ...]
"""Classes of the marks model, such as `D`, `<K>` or `[SL]`."""

NO_LINES = "[]"
"""The sign of a mark that is unobstructed and has no grade lines."""

STROKE_SYMBOLS = frozenset("I1VX")
"""The symbols that a month in Roman numerals or strokes is read as."""

# Cyrillic capitals that have the shape of Latin ones share their classes, as do both directions of an arrow.
_SHARED_CLASSES = str.maketrans("АВЕКМНОРСТХІ←", "ABEKMHOPCTXI→")  # noqa: RUF001
_SYMBOL = re.compile(r"\[[SL]+\]|<\w+>|\S")


@dataclass(frozen=True)
class Reading:
    """The characters of one mark, from left to right, with their confidences from 0 to 1."""

    symbols: Symbols
    confidence: tuple[float, ...]
    gaps: frozenset[int]  # the positions that have a word gap before them
    is_unobstructed: bool = False  # the web around the characters is unobstructed
    may_hide_lines: bool = False  # grade lines may be undetected, so their absence does not imply R200
    open_gaps: frozenset[int] = frozenset()  # the positions before which a character may be unread
    # Per character, the probability of each class, where one photo has to decide without a vote.
    probabilities: tuple[Mapping[str, float], ...] = ()

    @classmethod
    def from_text(cls, text: str) -> Reading:
        if len(text) > limits.TEXT_CHARACTERS:
            raise InputError(
                f"'{text[:20]}...' has over {limits.TEXT_CHARACTERS} characters. Give the text of one mark."
            )
        text = re.sub(r"\[[^][]*\]", lambda sign: "".join(sign[0].upper().split()), text).replace(
            "[K]", "<K>"
        )
        symbols: list[str] = []
        gaps = set()
        for word in re.findall(r"[^\s,;_]+", text.replace(NO_LINES, " ")):
            gaps.add(len(symbols))
            symbols += split_symbols(word)
        return cls(tuple(symbols), (1.0,) * len(symbols), frozenset(gaps - {0}), NO_LINES in text)

    @property
    def text(self) -> str:
        return " ".join(join_symbols(self.symbols[start:end]) for start, end in self.words)

    @property
    def words(self) -> list[tuple[int, int]]:
        """The start and end index of each word. Grade lines form a separate word, whatever their spacing."""
        lines = [is_grade_lines(symbol) for symbol in self.symbols]
        starts = [
            index
            for index in range(1, len(lines))
            if lines[index] != lines[index - 1] or (index in self.gaps and not lines[index])
        ]
        return list(zip([0, *starts], [*starts, len(lines)], strict=True)) if lines else []


def split_symbols(text: str) -> Symbols:
    """Split `text` into symbols, without spaces or accents: `[SL+S]` gives `[SL]` and `[S]`."""
    text = "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )
    stacks = re.sub(r"\[[SL+]+\]", lambda sign: sign[0].replace("+", "]["), text.upper())
    stacks = stacks.translate(_SHARED_CLASSES)
    stacks = re.sub(r"<\w+>", lambda boxed: boxed[0].replace("0", "O").replace("1", "I"), stacks)  # letters
    return tuple(_SYMBOL.findall(stacks.replace(NO_LINES, "")))


def join_symbols(symbols: Sequence[str]) -> str:
    """Join `symbols` into text without spaces: `[SL]` and `[S]` give `[SL+S]`."""
    return "".join(symbols).replace("][", "+")


def is_grade_lines(symbol: str) -> bool:
    return len(symbol) > 2 and symbol[0] == "["


def is_part_of(subsequence: str, text: str) -> bool:
    """Return whether `subsequence` is a proper subsequence of `text`, as occlusion would produce."""
    rest = iter(text)
    return subsequence != text and all(character in rest for character in subsequence)
