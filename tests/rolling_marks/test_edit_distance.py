from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rail_gis.rolling_marks.edit_distance import (
    CharacterErrorRates,
    EditCosts,
    compute_edit_path,
    compute_span_distances,
)
from rail_gis.rolling_marks.reference_search import find_nearest_reference
from rail_gis.rolling_marks.transcription import Reading


def pad_references(references):
    longest = max(map(len, references))
    return np.array([[*row, *[-1] * (longest - len(row))] for row in references], int)


def test_edit_path_matches_published_example():
    read, target, alphabet = "ITALIEN", "ALLEIN", "AEILNT"
    exchange = [[0 if a == b else 1.4 if {a, b} <= set("ITL") else 1.9 for b in alphabet] for a in read]
    costs = EditCosts(np.full(len(read), 0.9), np.ones(len(alphabet)), np.array(exchange))
    reference = [alphabet.index(letter) for letter in target]

    distance, edits = compute_edit_path(costs, reference)

    assert distance == pytest.approx(4.2)  # the paper prints 4.1, but its own costs and path sum to this
    assert compute_span_distances(costs, np.array([reference]))[0, 0, -1] == pytest.approx(4.2)
    steps = [(edit.kind, read[edit.read] if edit.wanted is None else alphabet[edit.wanted]) for edit in edits]
    assert steps == [
        *[("delete", "I"), ("delete", "T"), ("keep", "A"), ("keep", "L")],
        *[("exchange", "L"), ("keep", "E"), ("insert", "I"), ("keep", "N")],
    ]


entries = st.lists(st.lists(st.integers(0, 4), max_size=4), min_size=1, max_size=3)


@settings(derandomize=True, database=None, max_examples=40, deadline=None)
@given(st.fixed_dictionaries(dict.fromkeys("abc", entries)), st.integers(0, 9), st.integers(0, 10**6))
def test_reference_search_matches_brute_force(slots, length, seed):
    rng = np.random.default_rng(seed)
    costs = EditCosts(rng.uniform(0.2, 1, length), rng.uniform(0.2, 1, 5), rng.uniform(0.1, 2, (length, 5)))
    costs.exchange[np.arange(length), rng.integers(5, size=length)] = 0
    structures = ["abc", "ca"]
    listed = [
        (dict(zip(structure, choice, strict=True)))
        for structure in structures
        for choice in product(*(range(len(slots[slot])) for slot in structure))
    ]

    def compute_distance(choice):
        return compute_edit_path(
            costs, [symbol for slot, option in choice.items() for symbol in slots[slot][option]]
        )[0]

    nearest = find_nearest_reference(
        structures,
        {slot: compute_span_distances(costs, pad_references(rows)) for slot, rows in slots.items()},
    )

    distances = [compute_distance(choice) for choice in listed]
    assert nearest.distance == pytest.approx(min(distances), abs=1e-4)
    selected = {slot: filled.candidate for slot, filled in nearest.slots.items()}
    assert compute_distance(selected) == pytest.approx(min(distances), abs=1e-4)
    for option, total in enumerate(nearest.totals["a"]):
        option_distances = [
            cost for cost, choice in zip(distances, listed, strict=True) if choice["a"] == option
        ]
        assert total == pytest.approx(min(option_distances), abs=1e-4)


def test_edit_costs_are_lower_for_frequent_model_errors():
    confusion = {
        "3": {"3": 900, "8": 100},
        "7": {"7": 500, "background": 500},
        "8": {"8": 1000},
        "background": {"4": 500},
    }
    rates = CharacterErrorRates(["3", "7", "8"], confusion)
    costs = rates.compute_costs(Reading(("8", "8", "4"), (1.0, 0.4, 1.0), frozenset()))
    assert costs.exchange[0, 2] == 0 < costs.exchange[0, 0] < costs.exchange[0, 1]
    assert costs.exchange[1, 1] < costs.exchange[0, 1]
    assert costs.insert[1] < costs.insert[2]
    assert max(costs.delete[1:]) < costs.delete[0]
