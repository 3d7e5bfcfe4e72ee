"""Finds the nearest reference mark by dynamic programming over its slots, without enumerating references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rail_gis.array_types import Array


@dataclass(frozen=True)
class FilledSlot:
    """One slot of the nearest reference."""

    candidate: int
    start: int  # the reading's characters that it stands for
    end: int


@dataclass(frozen=True)
class NearestReference:
    distance: float
    slots: dict[str, FilledSlot]  # in the order of the structure
    totals: dict[str, Array]  # per slot and candidate: the distance to the nearest reference that has it
    structure_distances: list[float]  # to the nearest reference of each structure


def find_nearest_reference(
    structures: Sequence[Sequence[str]], candidates: Mapping[str, Array]
) -> NearestReference:
    """Fill each structure's slots, and return the best.

    `candidates` holds, for each slot, the distances (candidate, start, end) from the spans of the reading.
    The distance to a concatenation is the minimum sum over all splits of the reading, so this is exact.
    """
    best = {slot: spans.min(axis=0) for slot, spans in candidates.items()}
    context_costs = {slot: np.full_like(spans, np.inf) for slot, spans in best.items()}
    chains = []
    for structure in structures:
        before = _accumulate_costs([best[slot] for slot in structure], 0)
        after = _accumulate_costs([best[slot].T for slot in reversed(structure)], -1)[::-1]
        for index, slot in enumerate(structure):
            np.minimum(
                context_costs[slot], before[index][:, None] + after[index + 1], out=context_costs[slot]
            )
        chains.append((float(before[-1][-1]), structure, before))
    distance, structure, before = min(chains, key=lambda chain: chain[0])

    slots, end = {}, len(before[0]) - 1
    for index, slot in reversed(list(enumerate(structure))):
        start = int((before[index] + best[slot][:, end]).argmin())
        slots[slot] = FilledSlot(int(candidates[slot][:, start, end].argmin()), start, end)
        end = start
    totals = {slot: (spans + context_costs[slot]).min(axis=(1, 2)) for slot, spans in candidates.items()}
    return NearestReference(distance, dict(reversed(slots.items())), totals, [chain[0] for chain in chains])


def _accumulate_costs(spans: Sequence[Array], origin: int) -> list[Array]:
    """Return the minimum cost from `origin` to each position of the reading, before and after each slot."""
    costs = [np.full(len(spans[0]), np.inf, np.float32)]
    costs[0][origin] = 0
    for span in spans:
        costs.append((costs[-1][:, None] + span).min(axis=0))
    return costs
