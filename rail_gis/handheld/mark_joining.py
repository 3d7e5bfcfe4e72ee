"""Joining consecutive photos of one mark, which is often too long for one photo."""

from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.rolling_marks.transcription import Reading

_MIN_OVERLAP_COUNT = 3  # characters that two photos must share
_MAX_CUT_COUNT = 1  # characters at a photo's edge that may be misread


def join_readings(first: Reading, second: Reading, parser: MarkParser) -> Reading | None:
    """Return one reading for two photos of one mark, or None if they do not overlap or disagree on a field.

    The photos may show any two parts of the mark, in either order, or all of it.
    """
    values = [_get_values(reading, parser) for reading in (first, second)]
    if any(values[0][field] != values[1][field] for field in values[0].keys() & values[1].keys()):
        return None
    candidates = [
        joined
        for left, right in ((first, second), (second, first))
        if (joined := _concatenate_readings(left, right))
    ]
    if (
        len(values[0].keys() & values[1].keys()) >= 2
        or first.text in second.text
        or second.text in first.text
    ):
        candidates += [first, second] * all(len(r.symbols) >= _MIN_OVERLAP_COUNT for r in (first, second))
    return max(candidates, key=lambda r: (len(_get_values(r, parser)), len(r.symbols)), default=None)


def _get_values(reading: Reading, parser: MarkParser) -> dict[str, str]:
    return {
        field: vote.value for field, vote in parser.parse_reading(reading)[1].items() if vote.is_confident
    }


def _concatenate_readings(left: Reading, right: Reading) -> Reading | None:
    """Join two readings in the middle of their overlap. None unless they overlap in exactly one way."""
    cuts = {}
    for left_cut in range(_MAX_CUT_COUNT + 1):
        for right_cut in range(_MAX_CUT_COUNT + 1):
            end = len(left.symbols) - left_cut
            for count in range(_MIN_OVERLAP_COUNT, end + 1):
                if left.symbols[end - count : end] == right.symbols[right_cut : right_cut + count]:
                    cuts[end - count - right_cut] = right_cut + count // 2
    if len(cuts) != 1:  # as within a run of strokes
        return None
    ((shift, start),) = cuts.items()
    end = start + shift

    def join_positions(left_positions: frozenset[int], right_positions: frozenset[int]) -> frozenset[int]:
        return frozenset(
            {index for index in left_positions if index <= end}
            | {index + shift for index in right_positions if index > start}
        )

    return Reading(
        left.symbols[:end] + right.symbols[start:],
        left.confidence[:end] + right.confidence[start:],
        join_positions(left.gaps, right.gaps),
        open_gaps=join_positions(left.open_gaps, right.open_gaps),
        probabilities=left.probabilities[:end] + right.probabilities[start:],
    )
