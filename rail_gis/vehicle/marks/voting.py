"""Voting on the fields of a rail segment's marks, and detection of missed joints from changes in them.

All marks of a segment come from one roll, so they differ only by errors. Occlusion removes characters far
more often than anything adds them, so `I` is weak evidence against `IX`, but `IX` is strong against `I`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rail_gis.array_types import Array
from rail_gis.rolling_marks.candidates import could_be_longer
from rail_gis.rolling_marks.catalogue import FIELDS, Catalogue
from rail_gis.rolling_marks.parser import Vote
from rail_gis.rolling_marks.transcription import is_part_of

Votes = Mapping[str, Vote]

_OCCLUSION_COST, _MISREAD_COST = 1.0, 2.5  # of a vote with weight 1
_JOINT_COST, _JOINT_COST_AT_EVEN_SPACING = 2.2, 5.2  # of assuming an undetected joint
_SPACING_TOLERANCE_M = 0.03
_MIN_COST_MARGIN, _MIN_COST_RATIO = 1.0, 2.0  # of the runner-up's cost over the winner's
# A value needs one high-weight vote or two medium ones, and a fragment three. Low weights add nothing.
_HIGH_WEIGHT, _MEDIUM_WEIGHT, _LOW_WEIGHT = 0.85, 0.71, 0.55
_UNLISTED_WEIGHT_FACTOR = 0.4


@dataclass(frozen=True)
class VoteResult:
    values: dict[str, str]  # as rolled; a field that is unknown or contested is left out
    review_reasons: list[str]
    confidence: float | None


def vote_on_fields(marks: Sequence[Votes], catalogue: Catalogue) -> VoteResult:
    """Vote on each field independently."""
    values, review_reasons, confidences = {}, [], []
    for field in FIELDS:
        votes = [mark[field] for mark in marks if field in mark]
        winner, review_reason = _vote_on_field(votes, field, catalogue)
        if winner:
            values[field] = winner
            confidences.append(sum(vote.weight for vote in votes if vote.value == winner) / len(votes))
        if review_reason and field != "month":
            review_reasons.append(review_reason)
        elif review_reason:
            values.pop(field, None)
    return VoteResult(values, review_reasons, min(confidences, default=None))


def _vote_on_field(votes: Sequence[Vote], field: str, catalogue: Catalogue) -> tuple[str | None, str | None]:
    """Return the winning value and a review reason. Either may be None."""
    if not votes:
        return None, f"no mark shows the {field}"
    values, costs = _compute_costs(votes)
    totals = np.array([_compute_weight(vote) for vote in votes]) @ costs
    first, *others = np.argsort(totals)
    if others and totals[others[0]] < max(totals[first] + _MIN_COST_MARGIN, totals[first] * _MIN_COST_RATIO):
        return None, f"the marks disagree on the {field}: {values[first]} or {values[others[0]]}"
    support = [vote for vote in votes if vote.value == values[first]]
    if not _has_enough_support(support):
        return None, f"the {field} is hard to read: perhaps {values[first]}"
    normalized_text, entries = support[0].normalized_text, catalogue.normalized_entries[field]
    is_single_vote = len(support) == 1 and not (
        support[0].is_unobstructed and totals[first] < _OCCLUSION_COST
    )
    if is_single_vote and (normalized_text not in entries or could_be_longer(normalized_text, entries)):
        return values[first], f"only one mark shows the {field}, and part of it may be hidden"
    return values[first], None


def _has_enough_support(support: Sequence[Vote]) -> bool:
    weights = np.array([vote.weight for vote in support])
    # One roll made all these marks, so a character that is usually faint may always be misread.
    if np.median(weights) <= _LOW_WEIGHT:
        return False
    if support[0].is_fragment:
        return bool((weights >= _MEDIUM_WEIGHT).sum() >= 3)
    return bool(
        weights.max() >= _HIGH_WEIGHT
        or np.maximum(weights - _LOW_WEIGHT, 0).sum() >= 2 * (_MEDIUM_WEIGHT - _LOW_WEIGHT)
    )


def _compute_weight(vote: Vote) -> float:
    """Return a vote's weight, reduced for a value outside the catalogue, which occlusion easily produces."""
    return vote.weight * (1 if vote.is_listed or vote.is_unobstructed else _UNLISTED_WEIGHT_FACTOR)


def _compute_costs(votes: Sequence[Vote | None]) -> tuple[list[str], Array]:
    """Return the values voted for, and the cost of each vote if each is the true one, as (vote, value)."""
    texts_by_value: dict[str, set[str]] = {}
    for vote in filter(None, votes):
        texts_by_value.setdefault(vote.value, set()).add(vote.normalized_text)

    def compute_cost(read_value: str, normalized_text: str, true_value: str) -> float:
        if read_value == true_value:
            return 0.0
        return (
            _OCCLUSION_COST
            if any(is_part_of(normalized_text, full_text) for full_text in texts_by_value[true_value])
            else _MISREAD_COST
        )

    rows = {
        normalized_text: np.array(
            [compute_cost(read_value, normalized_text, true_value) for true_value in texts_by_value]
        )
        for read_value in texts_by_value
        for normalized_text in texts_by_value[read_value]
    }
    costs = [
        vote.weight * rows[vote.normalized_text] if vote else np.zeros(len(texts_by_value)) for vote in votes
    ]
    return list(texts_by_value), np.array(costs)


def split_at_changes(marks: Sequence[Votes], sides: Sequence[str], measure_m: Array) -> list[slice]:
    """Split marks in order of measure where a missed joint explains them better than errors do.

    A segment has its marks on one side only and evenly spaced, so side and spacing are evidence too.
    """
    columns: list[list[Vote | None]] = [[mark.get(field) for mark in marks] for field in FIELDS]
    columns.append([Vote(side, side, 1.0) for side in sides])
    tables = [costs for _, costs in map(_compute_costs, columns) if costs.shape[1] > 1]
    if not tables:
        return [slice(0, len(marks))]
    sums = [np.vstack([np.zeros(costs.shape[1]), costs.cumsum(axis=0)]) for costs in tables]
    is_evenly_spaced = np.abs(np.diff(measure_m, 2)) < _SPACING_TOLERANCE_M
    joint_costs = np.where(
        np.r_[False, False, is_evenly_spaced] | np.r_[False, is_evenly_spaced, False],
        _JOINT_COST_AT_EVEN_SPACING,
        _JOINT_COST,
    )

    # Optimal partitioning. A start that costs over one joint more than the best is pruned.
    best, previous, starts = np.zeros(len(marks) + 1), [0], np.array([0])
    for end in range(1, len(marks) + 1):
        totals = (
            best[starts]
            + joint_costs[starts]
            + sum((table[end] - table[starts]).min(axis=1) for table in sums)
        )
        best[end] = totals.min()
        previous.append(int(starts[totals.argmin()]))
        starts = np.append(starts[totals <= best[end] + _JOINT_COST_AT_EVEN_SPACING], end)
    cuts = [len(marks)]
    while cuts[-1]:
        cuts.append(previous[cuts[-1]])
    return [slice(start, end) for start, end in pairwise(reversed(cuts))]
