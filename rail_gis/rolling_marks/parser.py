"""Parses a reading into a mark's fields. Values outside the catalogue are retained."""

import re
import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import numpy as np

from rail_gis.array_types import Array
from rail_gis.rolling_marks.candidates import (
    Candidate,
    could_be_longer,
    list_catalogue_candidates,
    list_pattern_candidates,
    list_unlisted_candidates,
)
from rail_gis.rolling_marks.catalogue import FIELDS, MONTHS, Catalogue, Grade, load_catalogue
from rail_gis.rolling_marks.edit_distance import (
    SIMILAR_SHAPE,
    CharacterErrorRates,
    Confusion,
    Edit,
    EditCosts,
    compute_confidence_as,
    compute_edit_path,
    compute_span_distances,
)
from rail_gis.rolling_marks.reference_search import NearestReference, find_nearest_reference
from rail_gis.rolling_marks.transcription import (
    NO_LINES,
    STROKE_SYMBOLS,
    Reading,
    is_grade_lines,
    is_part_of,
    join_symbols,
)

MAX_READING_LENGTH = 60

_MISSING_FIELD_COST = 0.8  # for a required field that is absent from the reading
_GAP_MISMATCH_COST = 0.6  # for a field that ends inside a word, or a gap inside a year
_MIN_MARGIN = 0.25
_MAX_RELATIVE_COST = 0.4
_MAX_COST_PER_CHARACTER = 0.45  # for a listed mill or profile
_MAX_FIELD_COST = 0.35  # for other fields; allows O/0 and I/1
_NAME_SLOTS = ("mill", "profile", "listed_profile")
_REDUNDANT_SLOTS = ("profile", "listed_profile", "russian_profile", "full_year", "grade")
_FULL_YEAR_LIKE = re.compile(r"[1I][89]\w|2[0O]\w")
_PLAIN_SLOTS = (*FIELDS, "full_year")  # any other slot identifies its structure
_DIGIT_COST = 0.3
_PROFILE_LIKE = re.compile(r"\d\dE\d|UIC")
_MIN_MATCH_COUNT = 4  # characters that agree with the catalogue
_CONFIDENT_WEIGHT = 0.75


@dataclass(frozen=True)
class Mark:
    """One parsed rolling mark. A field that is occluded, missing or ambiguous is None.

    Attributes:
        mill: The mill's code as rolled.
        steel_grade: The grade that `sign` denotes, such as `R260`.
        year: The four-digit year of rolling.
        month: The month of rolling, from 1 to 12.
        profile: The profile's modern name, such as `60E1`.
        status: `ok`; `corrected` if edits were needed; `partial` if a field is unknown; `unreadable` if the
            text is not a mark.
        mill_name: The mill's name in the catalogue.
        sign: The grade lines, such as `[SL+S]`.
        grade_basis: `sourced`, `unverified` or `confirmed`.
        raw_text: The text as read.
        text: The corrected text, with `?` for an unknown field.
        corrections: The edits, separated by semicolons.
        cost: The cost of the edits, as a fraction of the cost of deleting the entire reading.
        margin: The extra distance to the nearest reference with another value, in the unit of `cost`.
    """

    mill: str | None
    steel_grade: str | None
    year: int | None
    month: int | None
    profile: str | None
    status: Literal["ok", "corrected", "partial", "unreadable"]
    mill_name: str | None
    sign: str | None
    grade_basis: str | None
    raw_text: str
    text: str | None
    corrections: str | None
    cost: float | None
    margin: float | None


@dataclass(frozen=True)
class Vote:
    """The evidence of one mark for one field's value."""

    value: str
    normalized_text: str  # as rolled, without spaces
    weight: float  # 1 when it was clearly read
    is_fragment: bool = False  # not in the catalogue, but the start or the end of an entry
    is_unobstructed: bool = False  # no part of the mark was occluded
    is_listed: bool = True

    @property
    def is_confident(self) -> bool:
        """Whether this vote alone is enough to determine the field."""
        return self.weight >= _CONFIDENT_WEIGHT and not self.is_fragment


@dataclass(frozen=True)
class _Slot:
    name: str
    field: str
    candidate: Candidate
    edits: list[Edit]
    cost: float
    margin: float


class MarkParser:
    """Parses readings into marks.

    Args:
        catalogue: The known mills, signs, profiles and structures.
        survey_year: The latest possible year, which resolves a two-digit year.
        confusion: The confusion matrix of the model that read the characters; None for typed text.
    """

    def __init__(self, catalogue: Catalogue, survey_year: int, confusion: Confusion | None = None) -> None:
        self.catalogue, self.survey_year = catalogue, survey_year
        self._structures = [structure.split() for structure in catalogue.structures]
        self._field_by_slot = {
            slot: catalogue.field_by_slot[slot.removesuffix("?")] for slot in set().union(*self._structures)
        }
        self._listed = {
            slot: list_catalogue_candidates(catalogue, slot, survey_year) for slot in catalogue.slot_entries
        }
        self._all_listed = [candidate for candidates in self._listed.values() for candidate in candidates]
        symbols = {symbol for candidate in self._all_listed for symbol in candidate.symbols}
        self._confusion = confusion or {}
        self._set_alphabet([*symbols, *string.digits, *string.ascii_uppercase])

    def parse_reading(self, reading: Reading) -> tuple[Mark, dict[str, Vote]]:
        """Return the mark for `reading`, and by field its votes for the attributes of its rail segment."""
        if not 0 < len(reading.symbols) <= MAX_READING_LENGTH:
            return self._build_unreadable_mark(reading), {}
        if new := set(reading.symbols) - self._index.keys():
            self._set_alphabet([*self._index, *new])
        costs = self._rates.compute_costs(reading)
        slots = self._fill_slots(reading, costs)
        if deleted := {edit.read for slot in slots for edit in slot.edits if edit.kind == "delete"}:
            reading = replace(reading, is_unobstructed=False)  # what fits no field could be a misread sign
        votes = {slot.field: vote for slot in slots if (vote := self._compute_vote(slot, reading))}
        if any(slot.field == "month" and _has_unassigned_stroke(slot, reading, deleted) for slot in slots):
            votes.pop("month", None)
        deletion_cost = float(costs.delete.sum())
        cost = sum(slot.cost for slot in slots) / deletion_cost
        if not _is_mark(slots, votes, cost):
            return self._build_unreadable_mark(reading), {}

        corrections = [
            self._describe_edit(edit, reading) for slot in slots for edit in slot.edits if edit.kind != "keep"
        ]
        values = {field: vote.value for field, vote in votes.items() if vote.is_confident}
        lineless = not reading.may_hide_lines and not any(map(is_grade_lines, reading.symbols))
        has_lines_slot = any(slot.name == "sign" for slot in slots)
        if (
            reading.is_unobstructed
            and lineless
            and has_lines_slot
            and {"mill", "year", "profile"} <= votes.keys()
        ):
            votes["sign"], values["sign"] = Vote(NO_LINES, NO_LINES, 1.0, is_unobstructed=True), NO_LINES
        fields = self.to_attributes(values)
        present_slots = [slot for slot in slots if slot.candidate.value]
        complete = all(slot.field in values for slot in present_slots if slot.field in FIELDS) and all(
            fields[name] is not None for name in ("mill", "steel_grade", "year", "profile")
        )
        mark = Mark(
            **fields,
            status="partial" if not complete else "corrected" if corrections else "ok",
            mill_name=self.catalogue.mills.get(values.get("mill", "")) or None,
            raw_text=reading.text,
            text=" ".join(slot.candidate.rolled if slot.field in values else "?" for slot in present_slots),
            corrections="; ".join(corrections) or None,
            cost=round(cost, 4),
            margin=round(min(slot.margin for slot in present_slots) / deletion_cost, 4),
        )
        return mark, {field: vote for field, vote in votes.items() if field in FIELDS}

    def to_attributes(self, values: Mapping[str, str]) -> dict[str, Any]:
        """Convert `values`, the rolled text by field, to the inventory's attribute values."""
        sign = values.get("sign")
        grade = self.catalogue.signs.get(sign or "")
        if sign and not sign.startswith("["):  # a grade that is rolled as a word
            grade = Grade(grade=sign, basis="sourced")
            sign = None
        year = int(values["year"]) if "year" in values else None
        if year is not None and year < 100:
            year = self.survey_year - (self.survey_year - year) % 100
        return {
            "mill": values.get("mill"),
            "steel_grade": grade.grade if grade else None,
            "grade_basis": grade.basis if grade else None,
            "sign": sign,
            "year": year,
            "month": MONTHS.index(values["month"]) + 1 if "month" in values else None,
            "profile": values.get("profile"),
        }

    def _set_alphabet(self, symbols: Sequence[str]) -> None:
        self._rates = CharacterErrorRates(sorted(set(symbols)), self._confusion)
        self._index = {symbol: index for index, symbol in enumerate(self._rates.alphabet)}
        ends = np.cumsum([len(candidates) for candidates in self._listed.values()])
        rows = np.split(self._encode_candidates(self._all_listed), ends)
        self._listed_rows = dict(zip(self._listed, rows, strict=False))

    def _encode_candidates(self, candidates: Sequence[Candidate]) -> Array:
        rows = np.full((len(candidates), max(len(candidate.symbols) for candidate in candidates)), -1)
        for row, candidate in zip(rows, candidates, strict=True):
            row[: len(candidate.symbols)] = [self._index[symbol] for symbol in candidate.symbols]
        return rows

    def _fill_slots(self, reading: Reading, costs: EditCosts) -> list[_Slot]:
        """Find the nearest reference, and trace the edits to each of its fields."""
        as_read = [
            ("", Candidate("", None)),
            *list_unlisted_candidates(reading, self.catalogue),
            *list_pattern_candidates(reading, self.catalogue),
        ]
        # A structure applies only if the reading has a word for each pattern that it requires.
        empty_slots = {name for name, listed in self._listed.items() if not listed} - dict(as_read).keys()
        if not _FULL_YEAR_LIKE.search(reading.text):  # saves half of the search
            empty_slots.add("full_year")
        structures = [structure for structure in self._structures if empty_slots.isdisjoint(structure)]
        candidates, spans = self._compute_candidate_costs(reading, costs, as_read, set().union(*structures))
        nearest = find_nearest_reference(structures, spans)
        slots = []
        for slot, filled in nearest.slots.items():
            candidate = candidates[slot][filled.candidate]
            reference = [self._index[symbol] for symbol in candidate.symbols]
            cost, edits = compute_edit_path(costs, reference, filled.start, filled.end)
            field = self._field_by_slot[slot]
            margin = self._compute_margin(nearest, structures, candidates, field, candidate)
            slots.append(_Slot(slot.removesuffix("?"), field, candidate, edits, cost, margin))
        return slots

    def _compute_candidate_costs(
        self, reading: Reading, costs: EditCosts, as_read: Sequence[tuple[str, Candidate]], slots: set[str]
    ) -> tuple[dict[str, list[Candidate]], dict[str, Array]]:
        """Return the candidates of `slots`, and their costs by (candidate, start, end) of the reading."""
        unlisted = [candidate for _, candidate in as_read]
        unlisted_spans = compute_span_distances(costs, self._encode_candidates(unlisted))
        unlisted_spans += np.array([candidate.penalty for candidate in unlisted], np.float32)[:, None, None]
        names = {slot.removesuffix("?") for slot in slots}
        listed_rows = {name: rows for name, rows in self._listed_rows.items() if name in names}
        ends = np.cumsum([len(rows) for rows in listed_rows.values()])
        distances = compute_span_distances(costs, np.concatenate(list(listed_rows.values())))
        listed_spans = dict(zip(listed_rows, np.split(distances, ends), strict=False))
        cut, straddled = _compute_gap_costs(reading)

        candidates, spans = {}, {}
        for slot in slots:
            name, field = slot.removesuffix("?"), self._field_by_slot[slot]
            rows = [0, *(row for row, (row_slot, _) in enumerate(as_read) if row_slot == name)]
            candidates[slot] = [unlisted[row] for row in rows] + self._listed[name]
            spans[slot] = np.concatenate([unlisted_spans[rows], listed_spans[name]])
            if slot == name:
                spans[slot][0] += _MISSING_FIELD_COST if name in _PLAIN_SLOTS else np.inf
            spans[slot][1:] += cut + straddled if field in ("year", "month") else cut
        return candidates, spans

    def _compute_margin(
        self,
        nearest: NearestReference,
        structures: Sequence[Sequence[str]],
        candidates: Mapping[str, list[Candidate]],
        field: str,
        selected: Candidate,
    ) -> float:
        """Return the extra distance to the nearest reference that has another value in `field`, or none."""
        alternatives = [
            totals[[candidate.value != selected.value for candidate in candidates[slot]]].min(initial=np.inf)
            for slot, totals in nearest.totals.items()
            if self._field_by_slot[slot] == field
        ]
        alternatives += [
            distance
            for structure, distance in zip(structures, nearest.structure_distances, strict=True)
            if field not in map(self._field_by_slot.get, structure)
        ]
        return max(float(min(alternatives)) - nearest.distance, 0.0)

    def _compute_vote(self, slot: _Slot, reading: Reading) -> Vote | None:
        """Return the weighted vote for a slot's value, or None if the reading does not support the value."""
        candidate, entries = slot.candidate, self.catalogue.normalized_entries[slot.field]
        matched = [edit.read for edit in slot.edits if edit.read is not None and edit.kind != "delete"]
        if candidate.value is None or slot.margin < _MIN_MARGIN or 2 * len(matched) <= len(candidate.symbols):
            return None
        if _may_be_incomplete(slot, matched, reading, entries):
            return None
        edits = (
            [self._discount_digit_edit(edit, reading) for edit in slot.edits]
            if slot.field == "year"
            else slot.edits
        )
        cost = _sum_cost_within_words(edits, matched, reading)
        # A listed name can be corrected. In a year, a month or a sign, every character changes the value.
        is_name = slot.name in _NAME_SLOTS and candidate.is_listed
        if cost > (_MAX_COST_PER_CHARACTER * len(candidate.symbols) if is_name else _MAX_FIELD_COST):
            return None
        could_be_month = not reading.probabilities or reading.symbols[matched[-1]] in "IVX"
        if slot.name == "year" and could_be_month and cost and slot.margin < _GAP_MISMATCH_COST:
            return None  # a Roman month beside a hidden year
        if len(matched) < len(candidate.symbols):
            visible_text = join_symbols([reading.symbols[index] for index in matched])
            if any(
                value != candidate.value and is_part_of(visible_text, entry)
                for entry, value in entries.items()
            ):
                return None
        confidence = [
            compute_confidence_as(reading, edit.read, self._rates.alphabet[edit.wanted])
            for edit in slot.edits
            if edit.read is not None and edit.wanted is not None
        ]
        weight = _compute_weight(slot, confidence, cost, entries)
        normalized_text = join_symbols(candidate.symbols)
        fragment = (
            not candidate.is_listed and slot.field != "sign" and could_be_longer(normalized_text, entries)
        )
        return Vote(
            candidate.value, normalized_text, weight, fragment, reading.is_unobstructed, candidate.is_listed
        )

    def _discount_digit_edit(self, edit: Edit, reading: Reading) -> Edit:
        """Reduce the cost of replacing a letter in a year with a similar digit, such as S with 5."""
        if edit.read is None or edit.wanted is None:
            return edit
        pair = self._rates.alphabet[edit.wanted] + reading.symbols[edit.read]
        return replace(edit, cost=min(edit.cost, _DIGIT_COST)) if pair in SIMILAR_SHAPE else edit

    def _describe_edit(self, edit: Edit, reading: Reading) -> str:
        read = [] if edit.read is None else [reading.symbols[edit.read]]
        target = [] if edit.wanted is None else [self._rates.alphabet[edit.wanted]]
        return f"{edit.kind} {' with '.join(read + target)}"

    def _build_unreadable_mark(self, reading: Reading) -> Mark:
        unknown = self.to_attributes({}) | dict.fromkeys(
            ("mill_name", "text", "corrections", "cost", "margin")
        )
        return Mark(**unknown, status="unreadable", raw_text=reading.text)


def _compute_gap_costs(reading: Reading) -> tuple[Array, Array]:
    """Return the (start, end) costs of a field that ends inside a word, and of one that spans a gap."""
    is_edge = np.zeros(len(reading.symbols) + 1, bool)
    is_edge[np.ravel(reading.words)] = True
    cut = np.where(is_edge | (not reading.gaps), 0, _GAP_MISMATCH_COST / 2).astype(np.float32)
    edges = np.cumsum(is_edge)
    straddled = _GAP_MISMATCH_COST * ((edges - is_edge)[None, :] > edges[:, None])
    return cut[:, None] + cut, straddled.astype(np.float32)


def _compute_weight(slot: _Slot, confidence: Sequence[float], cost: float, entries: Iterable[str]) -> float:
    """Return a vote's weight: the minimum confidence, relaxed for redundant characters of listed names."""
    discount = 1 + cost / len(confidence)
    if slot.name == "mill" and slot.candidate.is_listed:
        return max(min(confidence) / discount, 1 - 0.5 ** max(sum(confidence) - cost, 0))
    normalized_text = join_symbols(slot.candidate.symbols)
    is_redundant = slot.name in _REDUNDANT_SLOTS and slot.candidate.is_listed
    if is_redundant and len(confidence) == len(normalized_text):
        # A character that alone distinguishes two profiles, such as the last of 60E1, is not redundant.
        differences = [
            [
                score
                for score, character, other in zip(confidence, normalized_text, entry, strict=True)
                if character != other
            ]
            for entry in entries
            if len(entry) == len(normalized_text)
        ]
        confidence = [fmean(confidence), *(scores[0] for scores in differences if len(scores) == 1)]
    return min(confidence) / discount


def _sum_cost_within_words(edits: Sequence[Edit], matched: Sequence[int], reading: Reading) -> float:
    """Sum the edit costs, excluding deletions of words that do not overlap the field."""
    word_indexes = {
        index
        for start, end in reading.words
        if start <= matched[-1] and end > matched[0]
        for index in range(start, end)
    }
    return sum(edit.cost for edit in edits if edit.read is None or edit.read in word_indexes)


def _has_unassigned_stroke(month: _Slot, reading: Reading, deleted: set[int | None]) -> bool:
    """Return whether a character in or beside `month` could be one more of its strokes."""
    matched = [edit.read for edit in month.edits if edit.read is not None and edit.kind != "delete"]
    if not matched:
        return False
    word = range(
        max(start for start, _ in reading.words if start <= matched[0]),
        min(end for _, end in reading.words if end > matched[-1]),
    )
    return any(
        reading.symbols[index] in STROKE_SYMBOLS and (index in deleted or index in word)
        for index in range(max(matched[0] - 1, 0), min(matched[-1] + 2, len(reading.symbols)))
        if index not in matched
    )


def _may_be_incomplete(
    slot: _Slot, matched: Sequence[int], reading: Reading, entries: Mapping[str, str]
) -> bool:
    """Return whether an unread character in one of `reading.open_gaps` could change the slot's value."""
    start, end, text = matched[0], matched[-1] + 1, join_symbols(slot.candidate.symbols)
    if reading.open_gaps.isdisjoint(range(start, end + 1)):
        return False
    if slot.field == "month" or slot.candidate.is_pattern or not slot.candidate.is_listed:
        return True
    has_open_start = start in reading.open_gaps and slot.field != "year"  # the century is implied
    return any(
        (end in reading.open_gaps and entry.startswith(text.rstrip("]")))
        or (has_open_start and entry.endswith(text))
        for entry, value in entries.items()
        if entry != text and value != slot.candidate.value
    )


def _is_mark(slots: Sequence[_Slot], votes: Mapping[str, Vote], cost: float) -> bool:
    """Return whether a reading is a mark. An unlisted mill or a year alone is weak evidence."""
    listed = [
        slot
        for slot in slots
        if slot.candidate.is_listed and slot.field in votes and slot.name not in ("month", "month_number")
    ]
    listed_fields = {slot.field for slot in listed if not slot.candidate.is_pattern}
    if listed_fields >= {"mill", "year", "profile"}:
        return True  # regardless of any other text
    is_structure_unsupported = any(
        slot.name not in _PLAIN_SLOTS and slot.candidate.value and not _count_matches(slot) for slot in slots
    )
    if cost > _MAX_RELATIVE_COST or is_structure_unsupported:
        return False
    if {"mill", "year", "profile"} <= votes.keys():
        typical = {"sign", "month"} & votes.keys() or _PROFILE_LIKE.match(votes["profile"].normalized_text)
        return bool(typical or listed_fields - {"year"})
    has_lines = any(slot.name == "sign" and "sign" in votes for slot in slots)
    return sum(map(_count_matches, listed)) + 2 * has_lines >= _MIN_MATCH_COUNT


def _count_matches(slot: _Slot) -> int:
    """Count the characters that agree with the catalogue. Other text has years and numbers too."""
    limit = 1 if slot.candidate.is_pattern else 2 if slot.field in ("year", "month") else len(slot.edits)
    return min(sum(edit.kind == "keep" for edit in slot.edits), limit)


def parse_mark(text: str, *, catalogue: Path | None = None, surveyed_on: date | None = None) -> Mark:
    """Parse the text of one rolling mark, correcting likely misreadings.

    Args:
        text: The mark, such as `DO [SL+S] 12 54E2`. Grade lines are in brackets, from top to bottom: `S` is
            short and `L` long. Case is ignored.
        catalogue: A `marks.toml` file that extends the built-in catalogue.
        surveyed_on: The survey date, by default today. A two-digit year is the latest that is not after it.

    Returns:
        The mark's fields. Text that is not a mark has the status `unreadable`.

    Raises:
        InputError: If `text` is too long, or `catalogue` is invalid.
    """
    merged_catalogue = load_catalogue([catalogue] if catalogue else [])
    return MarkParser(merged_catalogue, (surveyed_on or date.today()).year).parse_reading(
        Reading.from_text(text)
    )[0]
