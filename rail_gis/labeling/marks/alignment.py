"""Alignment of a mark's reading with the known text of its rail segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rail_gis.array_types import Array
from rail_gis.rolling_marks.edit_distance import (
    CharacterErrorRates,
    EditCosts,
    compute_edit_path,
    compute_span_distances,
)
from rail_gis.rolling_marks.reference_search import find_nearest_reference
from rail_gis.rolling_marks.transcription import Reading, Symbols

KnownFields = Mapping[str, Sequence[Symbols]]
"""For each field whose value is known, its possible symbol sequences."""

_UNKNOWN_COST_RATIO = 0.6  # of the cost of deleting the characters that an unknown field takes
_MAX_COST_RATIO = 0.5  # of deleting the whole reading


@dataclass(frozen=True)
class CharacterAlignment:
    """One character of the true text. An unknown field is one entry without a symbol."""

    field: str
    symbol: str | None
    read: int | None = None  # the index of the matching character in the reading
    kept: bool = False
    adjacent_deleted: tuple[int, ...] = ()  # the reading's deleted characters next to it


def align_characters(
    reading: Reading, known_fields: KnownFields, structures: Sequence[str], rates: CharacterErrorRates
) -> list[CharacterAlignment] | None:
    """Align `reading` with the nearest text that has `known_fields`. None if the edit cost is too high."""
    costs = rates.compute_costs(reading)
    orders = [structure.replace("?", "").split() for structure in structures]
    rows = {
        field: [[rates.alphabet.index(symbol) for symbol in symbols] for symbols in variants]
        for field, variants in known_fields.items()
    }
    spans = {field: _compute_span_costs(costs, rows.get(field)) for order in orders for field in order}
    reference = find_nearest_reference(
        [order for order in orders if known_fields.keys() <= set(order)] or orders, spans
    )
    alignments, cost = [], 0.0
    for field, filled in reference.slots.items():
        if field not in known_fields:
            alignments.append(CharacterAlignment(field, None))
            continue
        field_cost, edits = compute_edit_path(costs, rows[field][filled.candidate], filled.start, filled.end)
        cost += field_cost
        alignments += [
            CharacterAlignment(field, rates.alphabet[edit.wanted], edit.read, edit.kind == "keep")
            for edit in edits
            if edit.wanted is not None
        ]
    return (
        _attach_deleted(alignments, len(reading.symbols))
        if cost < _MAX_COST_RATIO * costs.delete.sum()
        else None
    )


def _compute_span_costs(costs: EditCosts, references: list[list[int]] | None) -> Array:
    """Return the edit cost of each substring of the reading to each variant, as (variant, start, end)."""
    if references is None:
        return _UNKNOWN_COST_RATIO * compute_span_distances(costs, np.full((1, 1), -1))
    longest = max(map(len, references)) + 1
    return compute_span_distances(costs, np.array([row + [-1] * (longest - len(row)) for row in references]))


def _attach_deleted(alignments: list[CharacterAlignment], count: int) -> list[CharacterAlignment]:
    deleted = set(range(count)) - {alignment.read for alignment in alignments}
    return [
        alignment
        if alignment.read is None
        else replace(alignment, adjacent_deleted=tuple({alignment.read - 1, alignment.read + 1} & deleted))
        for alignment in alignments
    ]
