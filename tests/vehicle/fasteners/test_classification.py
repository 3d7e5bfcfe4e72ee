import numpy as np
import pandas as pd
import pytest

from rail_gis.schema.asset_classes import FAULTS
from rail_gis.vehicle.fasteners.classification import classify_fasteners

CLIP, BLOCK = "missing_clip", "missing_insulation_block"


def make_fasteners(sleeper_count=150):
    seats = pd.MultiIndex.from_product(
        [range(sleeper_count), ["left", "right"], ["field", "gauge"]], names=["sleeper", "rail", "side"]
    )
    odds = np.random.default_rng(0).normal(-5, 0.3, (len(seats), 3))
    return pd.DataFrame(odds, seats, list(FAULTS)).reset_index().assign(is_complete=True, novelty=np.nan)


@pytest.mark.parametrize(
    "where",
    ["sleeper == 70", "40 <= sleeper < 65 and rail == 'left'", "sleeper % 3 == 0 and side == 'field'"],
)
def test_classify_fasteners_accepts_faults_that_stand_out(where):
    fasteners = make_fasteners()
    is_selected = fasteners.eval(where)
    fasteners.loc[is_selected, CLIP] += 10
    result = classify_fasteners(fasteners)
    assert result["condition"].tolist() == np.where(is_selected, CLIP, "normal").tolist()
    assert result["review_reason"].isna().all()


@pytest.mark.parametrize(
    "where",
    [
        "30 <= sleeper < 110 and rail == 'left' and side == 'field'",
        "30 <= sleeper < 110 and rail == 'left'",
        "30 <= sleeper < 110",
        "40 <= sleeper < 55",
        "rail == 'left' and side == 'gauge'",
    ],
)
def test_classify_fasteners_reports_long_fault_rows_for_review(where):
    fasteners = make_fasteners()
    is_selected = fasteners.eval(where)
    fasteners.loc[is_selected, CLIP] += 10
    result = classify_fasteners(fasteners)
    assert result["condition"].eq(CLIP).equals(is_selected)
    assert result["review_reason"][is_selected].notna().all()


@pytest.mark.parametrize(
    ("where", "log_odds", "suspected_fault"),
    [("sleeper >= 0", 5, CLIP), ("sleeper >= 0", 1, None), ("40 <= sleeper < 55", 1.5, None)],
    ids=["no normal fastener in the run", "unfamiliar make", "turnout"],
)
def test_classify_fasteners_leaves_unfamiliar_fasteners_unassessed(where, log_odds, suspected_fault):
    fasteners = make_fasteners()
    is_selected = fasteners.eval(where)
    fasteners.loc[is_selected, CLIP] += 5 + log_odds
    result = classify_fasteners(fasteners)
    assert result["condition"].tolist() == np.where(is_selected, "not_assessable", "normal").tolist()
    assert set(result["suspected_fault"][is_selected].fillna("")) == {suspected_fault or ""}


def test_classify_fasteners_extends_fault_row_and_assesses_noisy_seat():
    fasteners = make_fasteners()
    fasteners[CLIP] += np.resize([0, 1, 1, 2, 4], len(fasteners))
    fasteners.loc[fasteners.eval("rail == 'left' and side == 'gauge'"), CLIP] = np.resize(
        [-4, -2, -2, 0.5], 150
    )
    fasteners.loc[[200, 204, 208, 400], CLIP] = 5.3, 5.5, 1.9, 1.9
    result = classify_fasteners(fasteners)
    assert result["condition"][result["condition"] != "normal"].to_dict() == {
        **dict.fromkeys([200, 204, 208], CLIP),
        400: "not_assessable",
    }
    assert result["review_reason"][[200, 204, 208]].notna().tolist() == [False, False, True]
    assert result["suspected_fault"].dropna().to_dict() == {400: CLIP}


def test_classify_fasteners_accepts_no_fault_in_short_blurred_stretch():
    fasteners = make_fasteners()
    blurred = fasteners.eval("70 <= sleeper < 76")
    fasteners.loc[blurred, CLIP] = np.resize([-2, -1, 1.5, -0.5, 2.5], blurred.sum())
    assert not classify_fasteners(fasteners)["condition"].isin(FAULTS).any()


def test_classify_fasteners_reports_fault_for_review_when_neighbours_too_few():
    fasteners = make_fasteners(2)
    fasteners.loc[0, CLIP] = 5
    assert classify_fasteners(fasteners)["review_reason"].dropna().index.tolist() == [0]


def test_classify_fasteners_reports_only_missing_clip_when_blocks_ambiguous():
    fasteners = make_fasteners()
    fasteners[BLOCK] = np.random.default_rng(1).normal(-0.2, 1.5, len(fasteners))
    fasteners.loc[301, [CLIP, BLOCK]] = 3, 3.5
    conditions = classify_fasteners(fasteners)["condition"]
    assert conditions[conditions != "not_assessable"].to_dict() == {301: CLIP}


def test_classify_fasteners_accepts_only_clear_fault_among_ambiguous():
    fasteners = make_fasteners()
    fasteners.loc[::5, BLOCK] = np.resize([-2, -1, 0, 1.5], 120)
    fasteners.loc[301, BLOCK] = 5
    conditions = classify_fasteners(fasteners)["condition"]
    assert conditions[conditions.isin(FAULTS)].to_dict() == {301: BLOCK}


def test_classify_fasteners_requests_review_of_truncated_fault():
    fasteners = make_fasteners(2).assign(is_complete=False)
    fasteners.loc[0, CLIP] = 5
    assert classify_fasteners(fasteners)["review_reason"].dropna().to_dict() == {
        0: "every frame cuts off a part of it"
    }


def test_classify_fasteners_accepts_nothing_where_images_are_novel():
    fasteners = make_fasteners()
    is_measured = fasteners["sleeper"] % 3 == 0
    fasteners.loc[is_measured, "novelty"] = np.where(fasteners["sleeper"][is_measured] < 75, 0.7, 1.3)
    fasteners.loc[fasteners["sleeper"] == 30, "novelty"] = 3  # one odd frame
    fasteners.loc[[120, 480], CLIP] += 10
    result = classify_fasteners(fasteners)
    familiar, novel = result[fasteners["sleeper"] < 72], result[fasteners["sleeper"] >= 75]
    assert familiar["review_reason"].isna().all()
    assert novel["review_reason"].notna().all()
    assert result["condition"][[120, 480]].tolist() == [CLIP, CLIP]
    assert set(novel["condition"].drop(480)) == {"not_assessable"}
