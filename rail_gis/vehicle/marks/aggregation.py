"""Aggregation of all web cameras on one track into rolling marks, joints and rail segments."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing import intervals
from rail_gis.rolling_marks.catalogue import Catalogue
from rail_gis.rolling_marks.parser import MarkParser
from rail_gis.survey import RECORDED_LAYER, SurveyChunk
from rail_gis.vehicle.frame_detection import FrameSequence
from rail_gis.vehicle.marks.rail_segments import (
    STANDARD_LENGTH_RADIUS_M,
    DetectedRailSegment,
    clear_standard_rails,
    find_rail_segments,
    find_read_intervals_m,
)
from rail_gis.vehicle.marks.web_detection import DetectedJoint, DetectedMark, Evidence, detect_on_web
from rail_gis.vehicle.spill_buffer import SpillBuffer, open_spill_buffer
from rail_gis.vehicle.survey_builder import SurveyBuilder, TrackSamples

WebDetection = DetectedMark | DetectedJoint

_SAME_MARK_M = 0.7  # marks are 2 m apart or more, so a nearer one is a repeat after reversing
_SAME_JOINT_M = 0.5
_MAX_GAP_M = 1.0  # a few lost frames do not end a rail segment
_MIN_JOINT_SCORE, _CONFIDENT_JOINT_SCORE = 0.5, 0.66  # scores
_MIN_RAIL_LENGTH_M = 4.5
_MARK_RADIUS_M = 8.0  # two mark spacings; a low-scoring joint farther from any mark is dropped
_JOINT_ZONE_M = 0.05  # to each side of a joint's centre: weld metal or gap, which belongs to no segment
_MAX_PENDING_M = 2000.0  # rail without a joint is finalized after this length
_MIN_LENGTH_FOR_WARNING_M, _MIN_IDENTIFIED_FRACTION = 10.0, 0.25


def aggregate_rails(
    builder: SurveyBuilder, track: TrackSamples, sequences: Sequence[FrameSequence], catalogue: Catalogue
) -> Iterator[SurveyChunk]:
    """Detect in all frames of each rail, then yield its rows one interval at a time."""
    year = (sequences[0].run.date or date.today()).year
    parser = MarkParser(catalogue, year, sequences[0].model.card.confusion)
    for name in ("left", "right"):
        rail_sequences = [sequence for sequence in sequences if name in sequence.rails]
        if not rail_sequences:
            continue
        with open_spill_buffer(rail_sequences[0].pool.cache_directory) as spill_buffer:
            marks_m = []
            for sequence in rail_sequences:
                for detection in detect_on_web(sequence, parser):
                    spill_buffer.add_item(detection.measure_m, detection)
                    if isinstance(detection, DetectedMark) and detection.located.votes:
                        marks_m.append(detection.measure_m)
            aggregator = _RailAggregator(builder, track, name, rail_sequences, parser, np.array(marks_m))
            for from_m, to_m, detections in _split_at_joints(spill_buffer):
                aggregator.finalize_interval(from_m, to_m, detections)
                yield builder.pop_chunk()
        builder.warnings += aggregator.list_warnings()


def _split_at_joints(
    spill_buffer: SpillBuffer[WebDetection],
) -> Iterator[tuple[float, float, list[WebDetection]]]:
    """Yield intervals that end at a confident joint, included in both, so that no segment is split."""
    from_m = -np.inf
    pending: list[WebDetection] = []
    for end_m, detections in spill_buffer.iter_intervals():
        pending += detections
        confident = [
            joint_detections for joint_detections in _group_joints(pending) if _is_confident(joint_detections)
        ]
        # More detections of a joint near `end_m` may be in the next interval.
        if complete := [
            joint_detections
            for joint_detections in confident
            if from_m < joint_detections[0].measure_m < end_m - 4 * _SAME_JOINT_M
        ]:
            to_m, joint = complete[-1][0].measure_m, complete[-1]
        elif end_m - min(detection.measure_m for detection in pending) > _MAX_PENDING_M:
            to_m, joint = end_m, []
        else:
            continue
        others = [detection for detection in pending if not any(detection is member for member in joint)]
        yield from_m, to_m, [*(detection for detection in others if detection.measure_m < to_m), *joint]
        from_m, pending = to_m, [*joint, *(detection for detection in others if detection.measure_m >= to_m)]
    yield from_m, np.inf, pending


def _group_joints(detections: Sequence[WebDetection]) -> list[list[DetectedJoint]]:
    """Return each joint as its detections with the best first, in order of measure."""
    joints = [
        detection
        for detection in detections
        if isinstance(detection, DetectedJoint) and detection.score >= _MIN_JOINT_SCORE
    ]
    return [
        sorted((joints[row] for row in indices), key=lambda joint: -joint.score)
        for indices in _group_indices([joint.measure_m for joint in joints], _SAME_JOINT_M)
    ]


def _is_confident(joint_detections: Sequence[DetectedJoint]) -> bool:
    """Return whether a joint scores high or is in two cameras. A cable or a stain is on one side only."""
    return (
        joint_detections[0].score >= _CONFIDENT_JOINT_SCORE
        or len({member.evidence.camera for member in joint_detections}) > 1
    )


def _deduplicate_marks(detections: Sequence[WebDetection]) -> list[DetectedMark]:
    """Keep the reading of each mark with the highest vote weight, sorted by measure."""
    marks = []
    for side in ("field", "gauge"):
        side_marks = [
            detection
            for detection in detections
            if isinstance(detection, DetectedMark) and detection.located.side == side
        ]
        for indices in _group_indices([mark.measure_m for mark in side_marks], _SAME_MARK_M):
            readings = [side_marks[row] for row in indices]
            marks.append(
                max(readings, key=lambda detection: sum(v.weight for v in detection.located.votes.values()))
            )
    return sorted(marks, key=lambda mark: mark.measure_m)


def _group_indices(measure_m: Sequence[float], gap_m: float) -> list[Array]:
    return list(
        pd.Series(measure_m).groupby(intervals.group_by_gap(np.array(measure_m), gap_m)).indices.values()
    )


class _RailAggregator:
    """Builds the rows of one rail after detection. `marks_m` holds the measure of each parsed mark."""

    def __init__(
        self,
        builder: SurveyBuilder,
        track: TrackSamples,
        name: str,
        sequences: Sequence[FrameSequence],
        parser: MarkParser,
        marks_m: Array,
    ) -> None:
        self.builder, self.track, self.name, self.parser = builder, track, name, parser
        self.sequences = {sequence.camera.name: sequence for sequence in sequences}
        self.observed_by_camera = {
            name: sequence.compute_observed_intervals() for name, sequence in self.sequences.items()
        }
        self.observed_m = intervals.merge_intervals(np.vstack(list(self.observed_by_camera.values())))
        self.recorded_m = intervals.merge_intervals(
            np.vstack([sequence.compute_recorded_intervals() for sequence in sequences])
        )
        self.near_marks_m = intervals.merge_intervals(
            np.add.outer(marks_m, [-_MARK_RADIUS_M, _MARK_RADIUS_M])
        )
        builder.add_coverage(RECORDED_LAYER, track, name, None, self.recorded_m)
        self.earlier_segments: list[DetectedRailSegment] = []
        self.identified_m = 0.0
        self.unlisted: set[str] = set()

    def finalize_interval(self, from_m: float, to_m: float, detections: Sequence[WebDetection]) -> None:
        marks = _deduplicate_marks(detections)
        observed_m = intervals.clip_intervals(self.observed_m, from_m, to_m)
        segments, joints = self._find_segments_and_joints(
            marks, _group_joints(detections), intervals.merge_intervals(observed_m, _MAX_GAP_M)
        )
        segments = clear_standard_rails(segments, self.earlier_segments)
        self.earlier_segments = [
            segment
            for segment in (*self.earlier_segments, *segments)
            if segment.to_m > to_m - 2 * STANDARD_LENGTH_RADIUS_M
        ]
        joints_m = {joint_detections[0].measure_m for joint_detections in joints}
        self._add_joints(
            [joint_detections for joint_detections in joints if joint_detections[0].measure_m > from_m]
        )
        self._add_marks(marks, segments)
        self._add_segments(segments, joints_m)
        # A usable frame may show anything. Only parsed marks prove that the web was visible.
        read_m = find_read_intervals_m(segments, joints_m)
        for name, sequence in self.sequences.items():
            covered_m = intervals.intersect_intervals(self.observed_by_camera[name], read_m)
            self.builder.add_coverage("rolling_marks", self.track, self.name, sequence.camera.side, covered_m)
        self.builder.add_coverage(
            "rail_joints", self.track, self.name, None, intervals.intersect_intervals(observed_m, read_m)
        )
        segments_m = intervals.merge_intervals(
            np.array([(segment.from_m, segment.to_m) for segment in segments if segment.marks])
        )
        self.builder.add_coverage(
            "rail_segments",
            self.track,
            self.name,
            None,
            intervals.intersect_intervals(observed_m, segments_m),
        )
        self.identified_m += sum(
            segment.to_m - segment.from_m for segment in segments if segment.vote_result.values
        )
        catalogue = self.parser.catalogue
        self.unlisted |= {
            f"{field} {value}"
            for segment in segments
            for field, value in segment.vote_result.values.items()
            if not catalogue.is_listed(field, value)
        }

    def list_warnings(self) -> Iterator[str]:
        name = f"the {self.name} rail of track {self.track.name}"
        recorded_m = intervals.sum_lengths_m(self.recorded_m)
        if (
            recorded_m > _MIN_LENGTH_FOR_WARNING_M
            and self.identified_m < _MIN_IDENTIFIED_FRACTION * recorded_m
        ):
            yield (
                f"Marks were read on only {self.identified_m:.0f} m of the {recorded_m:.0f} m "
                f"recorded of {name}. "
                "They may face away; if not, check the light, and `frame_length_m`, `rows`, `rail` and "
                "`side` in run.toml."
            )
        if unlisted := ", ".join(sorted(self.unlisted)):
            yield f"On {name}, kept as read because the catalogue lacks them: {unlisted}."

    def _find_segments_and_joints(
        self, marks: Sequence[DetectedMark], joints: list[list[DetectedJoint]], observed_m: Array
    ) -> tuple[list[DetectedRailSegment], list[list[DetectedJoint]]]:
        """Return the rail segments, and the accepted joints between them."""
        located, catalogue = [mark.located for mark in marks], self.parser.catalogue
        joints = [
            joint_detections
            for joint_detections in joints
            if joint_detections[0].score >= _CONFIDENT_JOINT_SCORE or self._is_near_marks(joint_detections)
        ]
        joints = [
            joint_detections
            for joint_detections in joints
            if _is_confident(joint_detections) or not self._is_contradicted(joint_detections)
        ]
        confident_m = [
            joint_detections[0].measure_m for joint_detections in joints if _is_confident(joint_detections)
        ]
        # A low-scoring joint among the marks of one segment is a cable or a stain.
        segments = find_rail_segments(located, confident_m, observed_m, catalogue)
        marked_m = np.array(
            [
                (segment.marks[0].measure_m, segment.marks[-1].measure_m)
                for segment in segments
                if segment.marks
            ]
        )
        # So is one that would leave too short a rail between itself and a confident joint.
        near_joints_m = np.add.outer(confident_m, [-_MIN_RAIL_LENGTH_M, _MIN_RAIL_LENGTH_M])
        jointless_m = intervals.merge_intervals(np.vstack([marked_m.reshape(-1, 2), near_joints_m]))
        joints = [
            joint_detections
            for joint_detections in joints
            if _is_confident(joint_detections)
            or not intervals.is_in_intervals(jointless_m, np.array(joint_detections[0].measure_m))
        ]
        if len(joints) > len(confident_m):
            segments = find_rail_segments(
                located, [joint_detections[0].measure_m for joint_detections in joints], observed_m, catalogue
            )
        return segments, joints

    def _is_near_marks(self, joint_detections: Sequence[DetectedJoint]) -> bool:
        return bool(intervals.is_in_intervals(self.near_marks_m, np.array(joint_detections[0].measure_m)))

    def _get_joint_review_reason(self, joint_detections: Sequence[DetectedJoint]) -> str | None:
        if not len(self.near_marks_m):
            return "no rolling mark was read on this rail, so the frames may not show its web"
        if not any(member.is_distinct for member in joint_detections):
            return "it does not stand out from the rest of its frame, which may not show the rail's web"
        return None if _is_confident(joint_detections) else "it is faint, and could be a cable or a stain"

    def _is_contradicted(self, joint_detections: Sequence[DetectedJoint]) -> bool:
        """Return whether another camera observed that position without detecting a joint."""
        others = self.observed_by_camera.keys() - {member.evidence.camera for member in joint_detections}
        return any(
            intervals.is_in_intervals(self.observed_by_camera[name], np.array(joint_detections[0].measure_m))
            for name in others
        )

    def _add_joints(self, joints: Sequence[Sequence[DetectedJoint]]) -> None:
        rows = [
            {
                "measure_m": best.measure_m,
                "confidence": round(best.score, 3),
                "views": 1 + len(others),
                "review_reason": self._get_joint_review_reason([best, *others]),
            }
            for best, *others in joints
        ]
        evidence = [
            (key, joint.evidence) for key, joint_detections in enumerate(joints) for joint in joint_detections
        ]
        self._add_sightings("rail_joints", pd.DataFrame(rows), evidence)

    def _add_marks(self, marks: Sequence[DetectedMark], segments: Sequence[DetectedRailSegment]) -> None:
        voted = {id(mark): segment.vote_result.values for segment in segments for mark in segment.marks}
        rows = [_build_mark_row(detection, voted.get(id(detection.located), {})) for detection in marks]
        self._add_sightings(
            "rolling_marks", pd.DataFrame(rows), list(enumerate(detection.evidence for detection in marks))
        )

    def _add_segments(self, segments: Sequence[DetectedRailSegment], joints_m: set[float]) -> None:
        rows = []
        for segment in segments:
            from_m = segment.from_m + _JOINT_ZONE_M * (segment.from_m in joints_m)
            to_m = segment.to_m - _JOINT_ZONE_M * (segment.to_m in joints_m)
            if from_m < to_m:
                rows.append(self._build_segment_row(segment, from_m, to_m))
        self._add_sightings("rail_segments", pd.DataFrame(rows), [])

    def _build_segment_row(self, segment: DetectedRailSegment, from_m: float, to_m: float) -> dict[str, Any]:
        km_from, km_to = self.track.measure_to_km(np.array([from_m, to_m]))
        return {
            **self.parser.to_attributes(segment.vote_result.values),
            "measure_m": (from_m + to_m) / 2,
            "measure_from_m": from_m,
            "measure_to_m": to_m,
            "km_from": km_from,
            "km_to": km_to,
            "length_m": round(to_m - from_m, 2),
            "marks": len(segment.marks),
            "is_repair": segment.is_repair,
            "confidence": segment.vote_result.confidence and round(segment.vote_result.confidence, 3),
            "review_reason": "; ".join(segment.vote_result.review_reasons) or None,
            "geometry": self.track.extract_rail_line(from_m, to_m, self.name),
        }

    def _add_sightings(
        self, layer: str, table: pd.DataFrame, evidence: Sequence[tuple[int, Evidence]]
    ) -> None:
        observations = [
            _build_observations(sequence, camera_evidence)
            for name, sequence in self.sequences.items()
            if (camera_evidence := [item for item in evidence if item[1].camera == name])
        ]
        self.builder.add_sightings(layer, self.track, table.assign(rail=self.name), observations)


def _build_mark_row(detection: DetectedMark, voted: dict[str, str]) -> dict[str, Any]:
    fields = dict(vars(detection.mark))
    del fields["mill_name"]
    votes = detection.located.votes
    unconfirmed = [
        name for name, vote in votes.items() if vote.is_confident and vote.value != voted.get(name)
    ]
    review_reason = (
        f"the rail segment's marks do not confirm its {' and '.join(unconfirmed)}" if unconfirmed else None
    )
    return {
        "reading": fields.pop("status"),
        **fields,
        "side": detection.located.side,
        "measure_m": detection.located.measure_m,
        "confidence": round(detection.confidence, 3),
        "views": len(set(detection.evidence.boxes["frame"].tolist())),
        "review_reason": review_reason if votes else "the text could not be read as a rolling mark",
    }


def _build_observations(sequence: FrameSequence, evidence: Sequence[tuple[int, Evidence]]) -> pd.DataFrame:
    """Build one camera's observations, attaching each crop to its highest-scoring box."""
    keys, items = zip(*evidence, strict=True)
    counts = [len(item.boxes) for item in items]
    starts = np.cumsum([0, *counts[:-1]])
    crops = {
        int(start + item.boxes["score"].argmax()): item.crop
        for start, item in zip(starts, items, strict=True)
    }
    return sequence.build_observations(
        np.concatenate([item.boxes for item in items]), np.repeat(keys, counts), crops
    )
