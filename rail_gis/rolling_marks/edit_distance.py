"""The weighted Levenshtein distance, with costs from a model's confusion matrix and its confidence."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rail_gis.array_types import Array
from rail_gis.rolling_marks.transcription import Reading

Confusion = Mapping[str, Mapping[str, int]]
"""Counts: true class -> predicted class. `background` stands for no box."""

SAME_SHAPE = ("0O", "1I")
SIMILAR_SHAPE = ("5S", "8B", "2Z", "6G", "0D", "0Q", "OD", "OQ", "EF", "UV", "IL", "IT", "CG", "MN")
_EXCHANGE_COST, _SIMILAR_SHAPE_COST, _SAME_SHAPE_COST = 1.9, 1.1, 0.15
_MIN_COST_FACTOR = 0.3  # at zero confidence, or for a class that is always missed
_LOG_RATIO_COST, _MIN_EXCHANGE_COST = 0.17, 0.02  # for a reading with class probabilities
_OTHER_KIND_PRIOR = 0.05  # of a letter where the field has a digit, and the reverse
_PRIOR_COUNT = 20  # smooths the error rates of rare classes


@dataclass(frozen=True)
class EditCosts:
    """The cost of each edit of one reading of N characters. References are rows of alphabet indexes."""

    delete: Array  # (N,)
    insert: Array  # (alphabet,)
    exchange: Array  # (N, alphabet); 0 keeps the character


@dataclass(frozen=True)
class Edit:
    """One step from a reading to a reference."""

    kind: Literal["keep", "exchange", "insert", "delete"]
    read: int | None  # position in the reading
    wanted: int | None  # index in the alphabet
    cost: float


class CharacterErrorRates:
    """A model's miss, false-positive and confusion rates for each symbol of an alphabet."""

    def __init__(self, alphabet: Sequence[str], confusion: Confusion) -> None:
        self.alphabet = list(alphabet)
        self._confusion = confusion
        self._predicted: Counter[str] = sum((Counter(row) for row in confusion.values()), Counter())
        rows = [confusion.get(symbol, {}) for symbol in alphabet]
        missed = [row.get("background", 0) / (sum(row.values()) + _PRIOR_COUNT) for row in rows]
        self._insert = _compute_cost_factor(1 - np.array(missed))
        self._exchanges: dict[str, Array] = {}

    def compute_costs(self, reading: Reading) -> EditCosts:
        factor = _compute_cost_factor(np.array(reading.confidence))
        false_rates = np.array([self._get_confusion_rate("background", symbol) for symbol in reading.symbols])
        exchange = np.array([self._get_exchange_costs(symbol) for symbol in reading.symbols])
        exchange = factor[:, None] * exchange.reshape(len(factor), len(self.alphabet))
        for row, probabilities in zip(exchange, reading.probabilities, strict=False):
            ratios = np.array([_sum_same_shape(probabilities, symbol) for symbol in self.alphabet])
            ratios = np.clip(ratios / ratios.max(), 1e-9, 1)
            np.minimum(row, np.maximum(-_LOG_RATIO_COST * np.log(ratios), _MIN_EXCHANGE_COST), out=row)
        return EditCosts(factor * _compute_cost_factor(1 - false_rates), self._insert, exchange)

    def _get_confusion_rate(self, true: str, read: str) -> float:
        return self._confusion.get(true, {}).get(read, 0) / (self._predicted[read] + _PRIOR_COUNT)

    def _get_exchange_costs(self, read: str) -> Array:
        if read not in self._exchanges:
            self._exchanges[read] = np.array(
                [self._compute_exchange_cost(read, target) for target in self.alphabet]
            )
        return self._exchanges[read]

    def _compute_exchange_cost(self, read: str, target: str) -> float:
        pair = {read + target, target + read}
        if read == target:
            return 0.0
        if pair.intersection(SAME_SHAPE):
            return _SAME_SHAPE_COST
        # Interpolate from the full cost at a confusion rate of 0.001 to that of similar shapes at 0.1.
        similarity = min(math.log10(max(self._get_confusion_rate(target, read), 1e-3) / 1e-3) / 2, 1.0)
        if pair.intersection(SIMILAR_SHAPE):
            similarity = 1.0
        return _EXCHANGE_COST - similarity * (_EXCHANGE_COST - _SIMILAR_SHAPE_COST)


def compute_confidence_as(reading: Reading, index: int, target: str) -> float:
    """Return the confidence that character `index` is `target`, where its field has a digit or a letter."""
    if not reading.probabilities:
        return reading.confidence[index]
    probabilities, shapes = reading.probabilities[index], _get_same_shapes(target)
    support = _sum_same_shape(probabilities, target)
    opposition = sum(
        probability
        * (1 if _get_kind(target) in map(_get_kind, _get_same_shapes(symbol)) else _OTHER_KIND_PRIOR)
        for symbol, probability in probabilities.items()
        if symbol not in shapes
    )
    return sum(probabilities.values()) * support / (support + opposition + 1e-9)


def _get_kind(symbol: str) -> tuple[bool, bool]:
    return symbol.isdigit(), symbol.isalpha()


def _get_same_shapes(symbol: str) -> list[str]:
    return next((list(pair) for pair in SAME_SHAPE if symbol in list(pair)), [symbol])


def _sum_same_shape(probabilities: Mapping[str, float], symbol: str) -> float:
    return sum(probabilities.get(shape, 0.0) for shape in _get_same_shapes(symbol))


def _compute_cost_factor(certainty: Array) -> Array:
    return _MIN_COST_FACTOR + (1 - _MIN_COST_FACTOR) * certainty


def compute_edit_path(
    costs: EditCosts, reference: Sequence[int], start: int = 0, end: int | None = None
) -> tuple[float, list[Edit]]:
    """Return the distance from the reading's characters `start:end` to `reference`, and the backtrace.

    `costs` belongs to the reading, and `reference` holds indexes into its alphabet.
    """
    delete, exchange = costs.delete[start:end].tolist(), costs.exchange[start:end, list(reference)].tolist()
    insert = costs.insert[list(reference)].tolist()
    table = {(0, 0): (0.0, 0, 0)}  # prefix lengths -> distance, and the step back in each string
    for read in range(len(delete) + 1):
        for target in range(read == 0, len(insert) + 1):
            steps = [(exchange[read - 1][target - 1], 1, 1)] if read and target else []
            steps += [(insert[target - 1], 0, 1)] if target else []
            steps += [(delete[read - 1], 1, 0)] if read else []
            sums = [(table[read - a, target - b][0] + cost, a, b) for cost, a, b in steps]
            table[read, target] = min(sums, key=lambda step: round(step[0], 9))

    read, target, edits = len(delete), len(insert), []
    while read or target:
        _, read_step, target_step = table[read, target]
        read, target = read - read_step, target - target_step
        if read_step and target_step:
            cost = exchange[read][target]
            edits.append(Edit("exchange" if cost else "keep", start + read, reference[target], cost))
        elif read_step:
            edits.append(Edit("delete", start + read, None, delete[read]))
        else:
            edits.append(Edit("insert", None, reference[target], insert[target]))
    return table[len(delete), len(insert)][0], edits[::-1]


def compute_span_distances(costs: EditCosts, references: Array) -> Array:
    """Return the distance from every span of the reading to every reference, as (reference, start, end).

    `references` is (M, longest), padded with -1. Spans that end before they start are infinite.
    """
    position_count = len(costs.delete) + 1
    order = np.argsort((references < 0).sum(axis=1), kind="stable")
    # The table stores each distance minus the cost of deleting the span. A deletion is then free, so all
    # deletions in a row reduce to one running minimum.
    empty = np.where(np.tri(position_count, dtype=bool), 0, np.inf).astype(np.float32)
    table = np.repeat(empty[:, :, None], len(references), axis=2)  # (end, start, reference)
    exchange = (costs.exchange - costs.delete[:, None]).astype(np.float32)
    for column in references[order].T:
        targets = column[column >= 0]
        rows = table[:, :, : len(targets)]
        diagonal = rows[:-1] + exchange[:, None, targets]
        rows += costs.insert[targets].astype(np.float32)
        np.minimum(rows[1:], diagonal, out=rows[1:])
        np.minimum.accumulate(rows, axis=0, out=rows)
    deleted = np.concatenate([[0], np.cumsum(costs.delete)]).astype(np.float32)
    table += (deleted[:, None] - deleted)[:, :, None]
    return table.T[np.argsort(order)]
