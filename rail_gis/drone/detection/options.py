"""The detection options, which correspond to the methods of the catenary paper."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Methods:
    """The detection options of `process_flight`.

    Attributes:
        regions: Search for components only around traction groups, not in the full photo.
        masking: Set the pixels of a region that lie outside the supports' boxes to black.
        track_threshold: Raise a structure's score threshold with its distance from the track.
        flip: Also run the models on each image mirrored, and vote.
        votes: The number of predictions, from all models and mirror images, that must contain a box.
            The default is more than half.
        foreground_only: Search for components only in the nearer half of an oblique photo.
    """

    regions: bool = True
    masking: bool = False
    track_threshold: bool = True
    flip: bool = False
    votes: int | None = None
    foreground_only: bool = False
