"""The candidate values of a mark's fields: catalogue entries, and unlisted words of the reading."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from rail_gis.rolling_marks.catalogue import MONTHS, Catalogue
from rail_gis.rolling_marks.edit_distance import SAME_SHAPE
from rail_gis.rolling_marks.transcription import Reading, Symbols, is_part_of, join_symbols, split_symbols

_PATTERNS = {
    "mill": re.compile(r"[A-Z\u0410-\u042f][A-Z\u0410-\u042f.&-]+( [A-Z][A-Z.&-]+)?|<\w+>"),
    "sign": re.compile(r"\[[SL+]+\]"),
    "profile": re.compile(r"\d\d ?E ?\d(A\d)?|[A-Z]{1,4}[ -]?\d{2,3}( ?[A-Z]{1,2})?|\d{2,3} ?[A-Z]{2,3}"),
}
_TO_LETTERS = str.maketrans({pair[0]: pair[1] for pair in SAME_SHAPE})
_TO_DIGITS = str.maketrans({pair[1]: pair[0] for pair in SAME_SHAPE})
_LEADING_DIGITS = re.compile(r"^(?=[OI]*\d)[\dOI]+")
_MAX_WORD_COUNT = 3

# An unlisted short word costs less than one edit of a confident character, so it is never corrected to an
# entry. A long word that is one edit from an entry is corrected to it.
_UNLISTED_COST, _WORD_COST, _CHARACTER_COST, _FREE_LENGTH = 0.5, 0.4, 0.6, 4
_UNCERTAINTY_COST = 1.0


@dataclass(frozen=True)
class Candidate:
    rolled: str  # empty when the field is absent
    value: str | None
    symbols: Symbols = ()
    penalty: float = 0.0
    is_listed: bool = True
    is_pattern: bool = False  # it matches a slot's pattern, so no character of it is redundant


def list_catalogue_candidates(catalogue: Catalogue, slot: str, survey_year: int) -> list[Candidate]:
    """List the entries of `slot`, without the four-digit years after `survey_year`."""
    return [
        Candidate(rolled, value, split_symbols(rolled))
        for rolled, value in catalogue.slot_entries[slot].items()
        if slot != "full_year" or int(value) <= survey_year
    ]


def list_pattern_candidates(reading: Reading, catalogue: Catalogue) -> Iterator[tuple[str, Candidate]]:
    """Yield (slot, candidate) for each word, or pair of words, that matches the pattern of a slot."""
    words = reading.text.split()
    texts = [*words, *map(" ".join, pairwise(words))]
    variants = dict.fromkeys(
        variant
        for text in texts
        for variant in (text, _LEADING_DIGITS.sub(lambda digits: digits[0].translate(_TO_DIGITS), text))
    )
    for name, slot in catalogue.slots.items():
        for text in filter(slot.pattern.fullmatch, variants) if slot.pattern else ():
            yield name, Candidate(text, text.replace(" ", ""), split_symbols(text), is_pattern=True)


def list_unlisted_candidates(reading: Reading, catalogue: Catalogue) -> Iterator[tuple[str, Candidate]]:
    """Yield (field, candidate) for each word sequence that matches a field's pattern but no entry."""
    spans = reading.words
    words = [join_symbols(reading.symbols[start:end]) for start, end in spans]
    for first in range(len(words)):
        for last in range(first, min(first + _MAX_WORD_COUNT, len(words))):
            uncertainty = sum(
                1 - confidence for confidence in reading.confidence[spans[first][0] : spans[last][1]]
            )
            for field, pattern in _PATTERNS.items():
                text = " ".join(_normalize_homoglyphs(word, field) for word in words[first : last + 1])
                if not pattern.fullmatch(text) or _is_entry(text, field, catalogue):
                    continue
                if field == "mill" and not set(text.split()).isdisjoint(MONTHS):
                    continue  # the mark is cut off before its month
                symbols = split_symbols(text)
                penalty = _UNLISTED_COST + _WORD_COST * (last - first) + _UNCERTAINTY_COST * uncertainty
                penalty += _CHARACTER_COST * min(max(len(symbols) - _FREE_LENGTH, 0), _FREE_LENGTH)
                yield field, Candidate(text, text, symbols, penalty, is_listed=False)


def could_be_longer(normalized_text: str, entries: Iterable[str]) -> bool:
    """Return whether `normalized_text` is a proper prefix or suffix of one of `entries`."""
    return any(
        entry != normalized_text
        and (entry.startswith(normalized_text.rstrip("]")) or entry.endswith(normalized_text))
        for entry in entries
    )


def _normalize_homoglyphs(word: str, field: str) -> str:
    """Replace O with 0 and I with 1 among digits, and the reverse among letters."""
    if field != "profile":
        return word.translate(_TO_LETTERS)
    letters, rest = re.split(r"(?=\d)|$", word, maxsplit=1)
    return letters + rest.translate(_TO_DIGITS)


def _is_entry(text: str, field: str, catalogue: Catalogue) -> bool:
    """Return whether `text` is a catalogue entry of `field`, or a subsequence of over half of one."""
    normalized_text = text.replace(" ", "")
    if field == "sign":
        return normalized_text in catalogue.normalized_entries[field]
    normalized_text = normalized_text.translate(_TO_DIGITS)
    return any(
        normalized_text == entry
        or (2 * len(normalized_text) > len(entry) and is_part_of(normalized_text, entry))
        for entry in (entry.translate(_TO_DIGITS) for entry in catalogue.normalized_entries[field])
    )
