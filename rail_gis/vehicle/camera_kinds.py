"""The model, the detector and the aggregation for each value of a camera's `sees`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rail_gis.rolling_marks.catalogue import Catalogue
from rail_gis.survey import SurveyChunk
from rail_gis.vehicle.fasteners.aggregation import aggregate_fasteners
from rail_gis.vehicle.fasteners.search_regions import detect_fastener_batch
from rail_gis.vehicle.frame_detection import BatchDetector, FrameSequence
from rail_gis.vehicle.marks.aggregation import aggregate_rails
from rail_gis.vehicle.marks.web_detection import detect_web_batch
from rail_gis.vehicle.survey_builder import SurveyBuilder, TrackSamples


@dataclass(frozen=True)
class CameraKind:
    """How the frames of one kind of camera become survey rows.

    Attributes:
        model_name: The name for `load_model`.
        detect_batch: Runs that model on a batch of consecutive frames, in a worker.
        aggregate: Reads all cameras of this kind on one track, and yields their rows by interval.
    """

    model_name: str
    detect_batch: BatchDetector
    aggregate: Callable[
        [SurveyBuilder, TrackSamples, Sequence[FrameSequence], Catalogue], Iterator[SurveyChunk]
    ]


CAMERA_KINDS = {
    "web": CameraKind("marks", detect_web_batch, aggregate_rails),
    "fasteners": CameraKind("fasteners", detect_fastener_batch, aggregate_fasteners),
}
"""By `CameraConfig.sees`, in processing order."""
