"""Aggregation of all cameras on one track into one row per observed or expected fastener."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.geo.linear_referencing import intervals
from rail_gis.rolling_marks.catalogue import Catalogue
from rail_gis.schema.asset_classes import FAULTS
from rail_gis.survey import RECORDED_LAYER, SurveyChunk
from rail_gis.vehicle.fasteners.classification import NOT_ASSESSABLE, SEAT_COLUMNS, classify_fasteners
from rail_gis.vehicle.fasteners.localization import (
    FrameDetections,
    build_observations,
    detect_fasteners,
    localize_boxes,
)
from rail_gis.vehicle.fasteners.passes import PassAligner, compute_pass_numbers
from rail_gis.vehicle.fasteners.sleeper_spacing import (
    PITCH_RANGE_M,
    SAME_SLEEPER_M,
    Sleepers,
    find_on_track,
    find_outliers,
    find_sleepers,
)
from rail_gis.vehicle.frame_detection import FrameSequence
from rail_gis.vehicle.spill_buffer import open_spill_buffer
from rail_gis.vehicle.survey_builder import SurveyBuilder, TrackSamples

_HALF_PITCH_M = 0.3
_DEFAULT_OFFSET_FROM_RAIL_M = 0.12
_CONTEXT_M = 60.0  # of track on each side of a fastener, for the spacing and neighbour statistics
_MIN_SCORE_RATIO = 0.7  # of the upper quartile; ballast heaps and bare slab score lower
_MAX_UNASSESSED_FRACTION, _MAX_FAULT_FRACTION = 0.3, 0.2
_MIN_COUNT_FOR_FAULT_WARNING = 20


def aggregate_fasteners(
    builder: SurveyBuilder, track: TrackSamples, sequences: Sequence[FrameSequence], _catalogue: Catalogue
) -> Iterator[SurveyChunk]:
    """Detect in all frames, then yield the track's fasteners one interval at a time."""
    with open_spill_buffer(sequences[0].pool.cache_directory) as spill_buffer:
        for camera, sequence in enumerate(sequences):
            for measure_m, detections in detect_fasteners(sequence):
                spill_buffer.add_item(measure_m, (camera, detections))
        aggregator = _FastenerAggregator(builder, track, sequences)
        for end_m, frame_detections in spill_buffer.iter_intervals():
            aggregator.add_detections(frame_detections)
            if end_m < aggregator.recorded_m[-1, 1]:
                aggregator.finalize_until(end_m - _CONTEXT_M)
                yield builder.pop_chunk()
    aggregator.finalize_until(np.inf)
    builder.warnings += aggregator.list_warnings()
    yield builder.pop_chunk()


class _FastenerAggregator:
    """A sliding window over a track's boxes: those not yet finalized, and `_CONTEXT_M` before them."""

    def __init__(
        self, builder: SurveyBuilder, track: TrackSamples, sequences: Sequence[FrameSequence]
    ) -> None:
        self.builder, self.track, self.sequences = builder, track, sequences
        self.recorded_m = intervals.merge_intervals(
            np.vstack([sequence.compute_recorded_intervals() for sequence in sequences])
        )
        self.seats = {
            seat: [
                intervals.merge_intervals(np.vstack(list(map(compute_intervals, seat_sequences))))
                for compute_intervals in (
                    FrameSequence.compute_recorded_intervals,
                    FrameSequence.compute_observed_intervals,
                )
            ]
            for seat, seat_sequences in _group_by_seat(sequences).items()
        }
        for rail in {rail for rail, _ in self.seats}:
            builder.add_coverage(RECORDED_LAYER, track, rail, None, self.recorded_m)
        self.boxes: pd.DataFrame | None = None
        self.pass_numbers = [compute_pass_numbers(sequence.measure_m) for sequence in sequences]
        self.aligner = PassAligner()
        self.last_m, self.last_number, self.covered_m = -np.inf, 0, -np.inf
        self.count: Counter[str] = Counter()
        self.has_regular_spacing = False

    def add_detections(self, frame_detections: Sequence[tuple[int, FrameDetections]]) -> None:
        """Localize and align the detections of more frames, each given with its camera's index."""
        for camera, sequence in enumerate(self.sequences):
            if camera_detections := [
                detections for camera_index, detections in frame_detections if camera_index == camera
            ]:
                boxes = localize_boxes(sequence, camera_detections, self.track.route.rail_offsets_m).assign(
                    camera=camera
                )
                boxes["pass"] = self.pass_numbers[camera][boxes["frame"]]
                self.boxes = self.aligner.append_aligned(self.boxes, boxes)

    def finalize_until(self, to_m: float) -> None:
        """Add the sleepers after the last finalized one, up to the measure `to_m`, to the builder."""
        boxes = self.boxes
        if boxes is None or boxes.empty:
            return
        fasteners = _merge_boxes(boxes)
        fasteners = fasteners[fasteners["score"] >= _MIN_SCORE_RATIO * fasteners["score"].quantile(0.75)]
        fasteners = fasteners[find_on_track(fasteners)]
        if fasteners.empty:
            return
        fasteners, sleepers = self._classify_on_sleepers(fasteners, to_m)
        if not sleepers.has_regular_spacing and to_m < np.inf:
            return
        after_m = self.last_m + np.where(sleepers.observed, SAME_SLEEPER_M / 2, _HALF_PITCH_M)
        is_due = (sleepers.measure_m > after_m) & (sleepers.measure_m < to_m)
        unobserved = [
            _build_unobserved_rows(fasteners, *seat, sleepers, seat_intervals[0])
            for seat, seat_intervals in self.seats.items()
        ]
        table = pd.concat([fasteners, *filter(len, unobserved)]).sort_values(
            ["sleeper", *SEAT_COLUMNS], ignore_index=True
        )
        table["consecutive_faults"] = count_consecutive_faults(table)
        self._add_coverage(table, to_m)
        _describe_unassessed_intervals(table, self.track)
        self._add_sightings(
            table[table["sleeper"].isin(sleepers.number[is_due])].reset_index(drop=True), boxes
        )
        if is_due.any():
            self.last_m, self.last_number = sleepers.measure_m[is_due][-1], sleepers.number[is_due][-1]
        self.has_regular_spacing = sleepers.has_regular_spacing
        self.boxes = boxes[boxes["measure_m"] > min(to_m, fasteners["measure_m"].max()) - _CONTEXT_M].copy()

    def _classify_on_sleepers(self, fasteners: pd.DataFrame, to_m: float) -> tuple[pd.DataFrame, Sleepers]:
        """Drop the fasteners that are on no sleeper, number the sleepers, and classify the rest."""
        by_sleeper = fasteners.groupby("sleeper")["measure_m"].agg(["median", "size"])
        by_sleeper = by_sleeper[
            ~find_outliers(by_sleeper["median"].to_numpy(), by_sleeper["size"].to_numpy())
        ]
        fasteners = fasteners[fasteners["sleeper"].isin(by_sleeper.index)]
        recorded_m = intervals.clip_intervals(
            self.recorded_m, self.last_m - _CONTEXT_M, to_m + _CONTEXT_M / 2
        )
        sleepers = find_sleepers(by_sleeper["median"].to_numpy(), recorded_m)
        if self.last_number:
            sleepers = sleepers.renumber_from(self.last_m, self.last_number)
        number = sleepers.number[sleepers.observed][by_sleeper.index.get_indexer(fasteners["sleeper"])]
        fasteners = fasteners.assign(sleeper=number)
        fasteners = fasteners.join(classify_fasteners(fasteners))
        confidence = (fasteners["score"] * fasteners["certainty"]).round(3)
        return fasteners.assign(confidence=confidence).drop(
            columns=[*FAULTS, "is_complete", "score", "certainty", "novelty"]
        ), sleepers

    def _add_coverage(self, table: pd.DataFrame, to_m: float) -> None:
        """Add the usable track around assessed fasteners as coverage, since they prove it visible."""
        for (rail, side), (_, observed_m) in self.seats.items():
            seat_rows = table[(table["rail"] == rail) & (table["side"] == side)]
            measure_m, is_unassessed = (
                seat_rows[["measure_m"]].to_numpy(),
                (seat_rows["condition"] == NOT_ASSESSABLE).to_numpy(),
            )
            assessed_m = intervals.merge_intervals(
                measure_m[~is_unassessed] + np.array([-0.5, 0.5]) * PITCH_RANGE_M[1]
            )
            holes_m = intervals.merge_intervals(
                measure_m[is_unassessed] + [-_HALF_PITCH_M, _HALF_PITCH_M], _HALF_PITCH_M + 0.1
            )
            covered_m = intervals.intersect_intervals(
                intervals.clip_intervals(observed_m, self.covered_m, to_m), assessed_m
            )
            self.builder.add_coverage(
                "fasteners", self.track, rail, side, intervals.subtract_intervals(covered_m, holes_m)
            )
        self.covered_m = to_m

    def _add_sightings(self, table: pd.DataFrame, boxes: pd.DataFrame) -> None:
        self.count.update(novel=table.pop("is_novel").eq(True).sum())
        keys = pd.Series(table.index, table.pop("fastener_index"))
        boxes = boxes.assign(key=boxes["fastener_index"].map(keys[keys.index.notna()])).dropna(subset="key")
        is_normal = table["review_reason"].isna().to_numpy() & (table["condition"] == "normal").to_numpy()
        boxes["crop"] = boxes["crop"].mask(is_normal[boxes["key"].to_numpy(int)])
        observations = [
            build_observations(self.sequences[camera], camera_boxes)
            for camera, camera_boxes in boxes.groupby("camera")
        ]
        # The images cannot tell which of two disagreeing passes has the right chainage.
        track = replace(self.track, accuracy_m=np.hypot(self.track.accuracy_m, self.aligner.max_shift_m))
        self.builder.add_sightings("fasteners", track, table, observations)
        self.count.update(table["condition"].value_counts().to_dict())
        self.count.update(located=table["height_m"].count(), detected=(table["views"] > 0).sum())

    def list_warnings(self) -> Iterator[str]:
        advice = "Check `frame_length_m`, `frame_width_m`, `rail` and `forward` in run.toml, and the light."
        count, on_track = self.count, f"fasteners on track {self.track.name}"
        fault_count = sum(count[fault] for fault in FAULTS)
        fastener_count = count["normal"] + count[NOT_ASSESSABLE] + fault_count
        if not fastener_count:
            yield f"No fastener was found on track {self.track.name}. {advice}"
        elif count["novel"]:
            yield (
                f"{count['novel']} of {fastener_count} {on_track} are in images unlike those that the model "
                "was trained on, so all of them are for review. If `frame_length_m` in run.toml is right, "
                "decide on about 40 and run `rail-gis adapt`."
            )
        elif count[NOT_ASSESSABLE] > _MAX_UNASSESSED_FRACTION * fastener_count:
            yield (
                f"{count[NOT_ASSESSABLE]} of {fastener_count} {on_track} could not be assessed. {advice} "
                "If those are right, the model may not know this fastening system."
            )
        elif not self.has_regular_spacing:
            yield f"The {on_track} have no regular sleeper spacing, so many may be undetected. {advice}"
        if (
            not count["novel"]
            and fastener_count >= _MIN_COUNT_FOR_FAULT_WARNING
            and fault_count > _MAX_FAULT_FRACTION * fastener_count
        ):
            yield (
                f"{fault_count} of {fastener_count} {on_track} look faulty, which is implausible. "
                "Check their thumbnails."
            )
        if self.aligner.max_shift_m > SAME_SLEEPER_M:
            yield (
                f"Cameras or passes located the same {on_track} up to {self.aligner.max_shift_m:.2f} m "
                "apart, and were aligned to the first. Check each camera's `offset_m` in run.toml."
            )
        if (
            all(sequence.camera.stereo for sequence in self.sequences)
            and count["located"] < count["detected"] / 2
        ):
            yield (
                f"Stereo located only {count['located']} of {count['detected']} {on_track}. Check "
                "`height_m`, that left and right are as in the calibration, and that they share a trigger."
            )


def _merge_boxes(boxes: pd.DataFrame) -> pd.DataFrame:
    """Return one row per fastener, and write each box's `fastener_index` into `boxes`."""
    boxes["sleeper"] = intervals.group_by_gap(boxes["measure_m"].to_numpy(), SAME_SLEEPER_M)
    groups = boxes.groupby(["sleeper", *SEAT_COLUMNS], observed=True)
    boxes["fastener_index"] = groups.ngroup()
    fasteners = groups.agg(
        score=("score", "max"),
        views=("score", "size"),
        is_complete=("is_complete", "any"),
        height_m=("height_m", "median"),
        novelty=("novelty", "mean"),
        weight=("weight", "sum"),
    ).reset_index()
    weighted = boxes[["measure_m", "offset_from_rail_m", "lateral_m", *FAULTS]].mul(boxes["weight"], axis=0)
    fasteners = fasteners.join(
        weighted.groupby(boxes["fastener_index"]).sum().div(fasteners.pop("weight"), axis=0)
    )
    return (
        fasteners.astype(dict.fromkeys(SEAT_COLUMNS, object))
        .assign(fastener_index=fasteners.index)
        .round({"lateral_m": 4, "height_m": 4})
    )


def _group_by_seat(sequences: Sequence[FrameSequence]) -> dict[tuple[str, str], list[FrameSequence]]:
    """Return the sequences that show each (rail, side)."""
    seats: dict[tuple[str, str], list[FrameSequence]] = {}
    for sequence in sequences:
        for rail in sequence.rails:
            for side in [sequence.camera.side] if sequence.camera.side else ["field", "gauge"]:
                seats.setdefault((rail, side), []).append(sequence)
    return seats


def _build_unobserved_rows(
    fasteners: pd.DataFrame, rail: str, side: str, sleepers: Sleepers, recorded_m: Array
) -> pd.DataFrame:
    """Return a row for each sleeper within `recorded_m` that has no detected fastener on this seat."""
    seat_rows = fasteners[(fasteners["rail"] == rail) & (fasteners["side"] == side)]
    is_empty = intervals.is_in_intervals(recorded_m, sleepers.measure_m) & ~np.isin(
        sleepers.number, seat_rows["sleeper"]
    )
    number, measure_m = sleepers.number[is_empty], sleepers.measure_m[is_empty]
    outward = 1 if (rail == "right") == (side == "field") else -1
    return pd.DataFrame({"sleeper": number, "measure_m": measure_m}).assign(
        rail=rail,
        side=side,
        offset_from_rail_m=seat_rows["offset_from_rail_m"].median()
        if len(seat_rows)
        else outward * _DEFAULT_OFFSET_FROM_RAIL_M,
        views=0,
        condition=NOT_ASSESSABLE,
        review_reason="it is hidden, dark or of an unfamiliar kind",
    )


def _describe_unassessed_intervals(table: pd.DataFrame, track: TrackSamples) -> None:
    """Give consecutive unassessed fasteners one `review_reason`, with their count and km range."""
    for _, seat_rows in table[table["condition"] == NOT_ASSESSABLE].groupby(SEAT_COLUMNS):
        interval_index = intervals.group_by_gap(seat_rows["sleeper"].to_numpy(), 1)
        summary = seat_rows.groupby(interval_index).agg(
            reason=("review_reason", "first"),
            count=("sleeper", "size"),
            from_m=("measure_m", "min"),
            to_m=("measure_m", "max"),
        )
        reasons = [
            f"{reason}: one of {count} in a row, {track.describe_interval(from_m, to_m)}"
            if count > 1
            else reason
            for reason, count, from_m, to_m in summary.itertuples(index=False)
        ]
        table.loc[seat_rows.index, "review_reason"] = np.array(reasons, object)[interval_index]


def count_consecutive_faults(table: pd.DataFrame) -> Array:
    """Count, for each fault, the sleepers in a row on which its rail has a fault, on either side.

    A normal fastener has 0, and one that could not be assessed has no count.
    """
    counts = np.where(table["condition"] == NOT_ASSESSABLE, np.nan, 0.0)
    for rail in ("left", "right"):
        is_faulty = (table["condition"].isin(FAULTS) & (table["rail"] == rail)).to_numpy()
        numbers, sleeper_index = np.unique(table["sleeper"].to_numpy()[is_faulty], return_inverse=True)
        run_index = intervals.group_by_gap(numbers, 1)
        counts[is_faulty] = np.bincount(run_index)[run_index][sleeper_index]
    return counts
