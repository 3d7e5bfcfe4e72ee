import pandas as pd
import pytest

from rail_gis.adaptation.rescoring import rescore_fasteners

CLIP = "missing_clip"


@pytest.mark.parametrize(
    ("condition", "status", "probability", "expected"),
    [
        (CLIP, "detected", (0.95, 0.05, 0), ("normal", None, "detected")),
        (CLIP, "detected", (0.8, 0.2, 0), ("not_assessable", CLIP, "review")),
        (CLIP, "detected", (0.3, 0.7, 0), (CLIP, None, "detected")),
        (CLIP, "detected", (0, 0.05, 0.95), ("not_assessable", CLIP, "review")),
        ("normal", "review", (0.3, 0.7, 0), (CLIP, None, "review")),
        ("normal", "review", (0.7, 0.3, 0), ("not_assessable", None, "review")),
    ],
)
def test_rescore_fasteners_needs_high_probability_to_accept_or_clear(
    condition, status, probability, expected
):
    row = {"condition": condition, "model_label": condition, "status": status, "suspected_fault": None}
    probabilities = pd.DataFrame([probability], columns=["normal", CLIP, "rejected"])
    values = rescore_fasteners(pd.DataFrame([row], dtype=object), probabilities).astype(object)
    assert (
        tuple(values.where(values.notna(), None).loc[0, ["condition", "suspected_fault", "status"]])
        == expected
    )
