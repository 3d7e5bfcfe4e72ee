"""Compare the mark parser's search with brute force over the listed references, in CPU time.

    pip install weighted-levenshtein
    python benchmarks/parse_marks.py [MARKS]

Brute force gets the paper's list: every mill, sign, month and profile, with placeholders for the year.
"""

import sys
import time
from itertools import product

import numpy as np
from weighted_levenshtein import lev

from rail_gis.rolling_marks.catalogue import load_catalogue
from rail_gis.rolling_marks.edit_distance import CharacterErrorRates, compute_span_distances
from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.rolling_marks.reference_search import find_nearest_reference
from rail_gis.rolling_marks.transcription import Reading, split_symbols
from rail_gis.vision.model import load_model

CARD = load_model("marks").card
CATALOGUE = load_catalogue()
ALPHABET = [symbol for symbol in CARD.classes if symbol != "joint"]
DIGITS = [ALPHABET.index(digit) for digit in "0123456789"]
STRUCTURES = [
    structure.split() for structure in ("mill sign? year profile", "mill year month? profile sign?")
]
# weighted-levenshtein takes ASCII and has costs per character, so each position in the reading gets a code.
ANY_DIGIT, FIRST_POSITION = len(ALPHABET), len(ALPHABET) + 1


def encode_entries(slot):
    rolled = [*CATALOGUE.entries[slot.removesuffix("?")], *[""] * slot.endswith("?")]
    readable = [symbols for symbols in map(split_symbols, rolled) if set(symbols) <= set(ALPHABET)]
    return [[ALPHABET.index(symbol) for symbol in symbols] for symbols in readable]


ENTRIES = {slot: encode_entries(slot) for structure in STRUCTURES for slot in structure}
MAX_LENGTH = max(len(entry) for rows in ENTRIES.values() for entry in rows)
ROWS = np.array([entry + [-1] * (MAX_LENGTH - len(entry)) for rows in ENTRIES.values() for entry in rows])


def generate_noisy_reading(rng):
    symbols, gaps = [], set()
    for slot in STRUCTURES[rng.integers(len(STRUCTURES))]:
        gaps.add(len(symbols))
        for index in ENTRIES[slot][rng.integers(len(ENTRIES[slot]))]:
            right, other = ALPHABET[index], ALPHABET[rng.integers(len(ALPHABET))]
            symbols += [[right], [], [other], [right, other]][rng.choice(4, p=[0.85, 0.05, 0.05, 0.05])]
    return Reading(tuple(symbols), tuple(rng.uniform(0.4, 1, len(symbols))), frozenset(gaps - {0}))


def to_ascii(indexes):
    return bytes(index + 1 for index in indexes).decode()


def list_references():
    slots = {slot: [to_ascii(entry) for entry in rows] for slot, rows in ENTRIES.items()}
    slots["year"] = [to_ascii([ANY_DIGIT] * 2)]
    return list(
        {"".join(fields) for structure in STRUCTURES for fields in product(*map(slots.get, structure))}
    )


def search_brute_force(costs, references):
    """Return the minimum distance, and the references at that distance."""
    positions = slice(FIRST_POSITION + 1, FIRST_POSITION + 1 + len(costs.delete))
    insert, delete, exchange = np.ones(128), np.ones(128), np.ones((128, 128))
    insert[1 : FIRST_POSITION + 1] = [*costs.insert, costs.insert[DIGITS].min()]
    delete[positions] = costs.delete
    exchange[positions, 1 : FIRST_POSITION + 1] = np.c_[costs.exchange, costs.exchange[:, DIGITS].min(axis=1)]
    read = to_ascii(range(FIRST_POSITION, FIRST_POSITION + len(costs.delete)))
    distances = np.array([lev(read, reference, insert, delete, exchange) for reference in references])
    return distances.min(), {references[row] for row in np.flatnonzero(distances < distances.min() + 1e-4)}


def search_by_slot(costs):
    ends = np.cumsum([len(rows) for rows in ENTRIES.values()])[:-1]
    nearest = find_nearest_reference(
        STRUCTURES, dict(zip(ENTRIES, np.split(compute_span_distances(costs, ROWS), ends), strict=True))
    )
    fields = [
        [ANY_DIGIT] * 2 if slot == "year" else ENTRIES[slot][filled.candidate]
        for slot, filled in nearest.slots.items()
    ]
    return nearest.distance, "".join(map(to_ascii, fields))


def measure_cpu_ms(function, items):
    start = time.process_time()
    results = [function(item) for item in items]
    return results, 1000 * (time.process_time() - start) / len(items)


def main(count=100):
    rng = np.random.default_rng(0)
    readings = [generate_noisy_reading(rng) for _ in range(count)]
    rates, parser = CharacterErrorRates(ALPHABET, CARD.confusion), MarkParser(CATALOGUE, 2026, CARD.confusion)
    costs, references = [rates.compute_costs(reading) for reading in readings], list_references()
    expected, brute_ms = measure_cpu_ms(lambda cost: search_brute_force(cost, references), costs)
    actual, search_ms = measure_cpu_ms(search_by_slot, costs)
    _, parse_ms = measure_cpu_ms(parser.parse_reading, readings)
    same = sum(
        abs(distance - min_distance) < 1e-4 and reference in ties
        for (distance, reference), (min_distance, ties) in zip(actual, expected, strict=True)
    )
    print(f"{len(references):,} references; same distance and reference for {same} of {count} noisy marks")
    print(f"brute force   {brute_ms:8.2f} ms a mark")
    print(f"search        {search_ms:8.2f} ms a mark, {brute_ms / search_ms:.0f}x")
    print(f"whole parser  {parse_ms:8.2f} ms a mark, {brute_ms / parse_ms:.0f}x")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
