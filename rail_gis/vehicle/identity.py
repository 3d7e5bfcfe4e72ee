"""The identity of a run: the content of the frames that its log locates."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rail_gis.array_types import Array
from rail_gis.execution.result_cache import compute_fingerprint
from rail_gis.inventory.survey_identity import SAMPLE_SIZE, StoredSurvey
from rail_gis.vehicle.frame_sources import ImageDirectory, Video
from rail_gis.vehicle.recording import Recording


def digest_frames(source: ImageDirectory | Video, rows: Array) -> Iterator[str]:
    """Yield the smallest digests of the frames `rows`.

    A digest starts with a hash of the frame's number, so the smallest are known without reading every frame.
    """
    prefixes = pd.util.hash_array(source.numbers[rows].astype(np.int64)) >> np.uint64(32)
    count = 0
    for index in np.argsort(prefixes):
        if content := source.digest_frame(int(rows[index])):
            yield f"{prefixes[index]:08x}{content[:8]}"
            count += 1
        if count == SAMPLE_SIZE:
            return


def matches_format_2_run(recordings: Sequence[Recording], stored: StoredSurvey) -> bool:
    """Return whether a run stored by format 1 or 2 is of these frames.

    Its ID hashes its route, its date and its frames' numbers and sizes. All uncompressed frames have one
    size, so for those the directory and the track must agree too.
    """
    run = recordings[0].run
    identities, depends_on_content = zip(
        *(recording.source.compute_format_2_identity() for recording in recordings), strict=True
    )
    ids = {
        compute_fingerprint(route, stored.given_date, sorted(identities))
        for route in [run.route, *stored.routes]
    }
    if stored.survey_id not in ids:
        return False
    tracks = {run.track, *(track.name for track in run.tracks)}
    is_same_origin = stored.source == str(run.folder.resolve()) and tracks.issuperset(stored.tracks)
    return any(depends_on_content) or is_same_origin
