"""New values for undecided assets, from a classifier's probabilities."""

import numpy as np
import pandas as pd

from rail_gis.adaptation.examples import REJECTED
from rail_gis.schema.asset_classes import FAULTS
from rail_gis.vehicle.fasteners.classification import NOT_ASSESSABLE

_ACCEPTED_PROBABILITY = 0.9
_UNCLEAR_REASON = "your decisions on similar assets leave its condition unclear"
_REJECTED_REASON = "it resembles detections that you rejected"


def rescore_fasteners(sightings: pd.DataFrame, probability: pd.DataFrame) -> pd.DataFrame:
    """Return new values for the fasteners that the classifier can judge.

    A fault is cleared, and any condition accepted, only with a high probability. A fastener with a fault
    that the classifier has no class for is left out.

    Args:
        sightings: Each fastener's `condition`, `suspected_fault`, `status` and `model_label`.
        probability: A column for each class, with the same index.
    """
    fault = sightings["suspected_fault"]
    for name in ("model_label", "condition"):
        fault = fault.mask(sightings[name].isin(FAULTS), sightings[name])
    is_judged = fault.isna() | fault.isin(probability.columns)
    # Without a fault class, `normal` only means that the fastener exists.
    if probability.columns.intersection(FAULTS).empty or "normal" not in probability:
        return rescore_detections(sightings, probability)
    sightings, probability, fault = sightings[is_judged], probability[is_judged], fault[is_judged]
    predicted, confidence = probability.idxmax(axis=1), probability.max(axis=1)
    is_rejected = predicted == REJECTED
    is_unchanged = (predicted == sightings["condition"]) & (sightings["status"] == "detected")
    is_accepted = ((confidence >= _ACCEPTED_PROBABILITY) | is_unchanged) & ~is_rejected
    is_unassessed = ~is_accepted & ~predicted.isin(FAULTS)
    reason = pd.Series(np.where(is_rejected, _REJECTED_REASON, _UNCLEAR_REASON), sightings.index)
    return pd.DataFrame(
        {
            "condition": predicted.mask(is_unassessed, NOT_ASSESSABLE),
            "suspected_fault": fault.where(is_unassessed),
            "status": np.where(is_accepted, "detected", "review"),
            "review_reason": reason.mask(is_accepted),
            "confidence": confidence.mask(is_rejected, 1 - confidence).round(3),
        }
    )


def rescore_detections(sightings: pd.DataFrame, probability: pd.DataFrame) -> pd.DataFrame:
    """Return each asset's probability of being real, and queue the probable false detections for review.

    No asset leaves the queue, since its reason may be one that a thumbnail does not show, such as too few
    views. The arguments are those of `rescore_fasteners`.
    """
    if REJECTED not in probability:
        return pd.DataFrame()
    is_queued = (probability.idxmax(axis=1) == REJECTED) & (sightings["status"] == "detected")
    return pd.DataFrame(
        {
            "status": sightings["status"].mask(is_queued, "review"),
            "review_reason": sightings["review_reason"].mask(is_queued, _REJECTED_REASON),
            "confidence": (1 - probability[REJECTED]).round(3),
        }
    )
