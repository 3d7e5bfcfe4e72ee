"""The stretches of track where a survey could change the plan by the largest amount."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rail_gis import formatting
from rail_gis.geo.linear_referencing import interval_join
from rail_gis.planning.assessment_gaps import AssessmentGap
from rail_gis.planning.inputs import PlanningInputs
from rail_gis.planning.work_orders import select_intervals

_WINDOW_M = 5000.0
_MAX_STRETCHES = 10
_MARK_RULES = (
    "service_life",
    "soft_in_curve",
    "same_batch",
    "repeated_plugs",
)  # a rolling mark decides these
_CAUSES = {
    "register_only": "of rail to renew is known only from the register",
    "uncertain": "of rail may be due, but its grade or mark is uncertain",
    "unknown": "of rail has no known age",
}


@dataclass(frozen=True)
class SurveyPriority:
    """A stretch of one track, of up to 5 km.

    Attributes:
        route: The route's ID.
        track: The track's name, if known.
        from_m: The measure of its start.
        to_m: The measure of its end.
        km_text: The chainage of its ends.
        cost_at_stake: The renewal cost that a survey could add to the plan or remove from it.
        register_only_m: The length of single rail whose renewal rests on the register alone.
        uncertain_m: The length of single rail that has an unpriced task to verify its grade or mark.
        unknown_m: The length of single rail whose age is unknown.
        reason: These lengths as a sentence.
    """

    route: str
    track: str | None
    from_m: float
    to_m: float
    km_text: str
    cost_at_stake: float
    register_only_m: float
    uncertain_m: float
    unknown_m: float
    reason: str


def find_survey_priorities(
    inputs: PlanningInputs, pending: pd.DataFrame, gaps: Sequence[AssessmentGap], rail_per_m: float
) -> list[SurveyPriority]:
    """Rank stretches by the renewal cost that rests on rail that nobody has read.

    Rail of unknown age counts with the fraction of the dated rail that has a renewal.

    Args:
        inputs: The inventory's data.
        pending: The pending rows of `work_orders`.
        gaps: The result of `find_gaps`.
        rail_per_m: The price of one metre of rail, for rail that has no priced order.

    Returns:
        Up to ten stretches, the highest `cost_at_stake` first.
    """
    segments = inputs.rail_segments
    dated = select_intervals(segments[segments["start_year"].notna()])
    orders = pending[pending["rule"].isin(_MARK_RULES) & pending["route"].isin(list(inputs.routes))]
    renewals = orders[orders["kind"] == "renewal"]
    register_only = interval_join.join_overlapping_intervals(
        select_intervals(renewals), select_intervals(segments[segments["origin"] == "register"])
    )
    rail_gaps = pd.DataFrame(
        [(gap.route, gap.track, None, gap.from_m, gap.to_m) for gap in gaps if gap.subject == "rail"],
        columns=dated.columns,
    ).astype({"from_m": float, "to_m": float})
    due_fraction = min(renewals["quantity"].sum() / max((dated["to_m"] - dated["from_m"]).sum(), 1), 1)
    parts = [
        select_intervals(renewals.loc[register_only["a"]]).assign(
            from_m=register_only["from_m"].to_numpy(),
            to_m=register_only["to_m"].to_numpy(),
            cause="register_only",
            cost_per_m=(renewals["cost"] / renewals["quantity"])[register_only["a"]].to_numpy(),
        ),
        select_intervals(orders[(orders["kind"] == "verify") & (orders["rule"] == "service_life")]).assign(
            cause="uncertain", cost_per_m=rail_per_m
        ),
        interval_join.subtract_interval_rows(interval_join.expand_to_both_rails(rail_gaps), dated).assign(
            cause="unknown", cost_per_m=rail_per_m * due_fraction
        ),
    ]
    rows = _split_into_windows(pd.concat(parts, ignore_index=True))
    rows["cost"] = rows["length_m"] * rows["cost_per_m"].astype(float)
    rows["stretch"] = rows.groupby(["route", "track", "window"], dropna=False).ngroup()
    costs = rows.groupby("stretch")["cost"].sum().round()
    return [
        _build_priority(inputs, rows[rows["stretch"] == stretch])
        for stretch in costs[costs > 0].nlargest(_MAX_STRETCHES).index
    ]


def _split_into_windows(rows: pd.DataFrame) -> pd.DataFrame:
    """Split each interval at the multiples of `_WINDOW_M`, and add the columns `window` and `length_m`."""
    rows = rows.astype({"from_m": float, "to_m": float}).query("to_m > from_m")
    counts = np.ceil(rows["to_m"] / _WINDOW_M) - rows["from_m"] // _WINDOW_M
    rows = rows.loc[rows.index.repeat(counts.astype(int))]
    window = (rows["from_m"] // _WINDOW_M + rows.groupby(level=0).cumcount().to_numpy()).to_numpy()
    from_m = np.maximum(rows["from_m"].to_numpy(), window * _WINDOW_M)
    to_m = np.minimum(rows["to_m"].to_numpy(), (window + 1) * _WINDOW_M)
    return rows.reset_index(drop=True).assign(window=window, from_m=from_m, to_m=to_m, length_m=to_m - from_m)


def _build_priority(inputs: PlanningInputs, rows: pd.DataFrame) -> SurveyPriority:
    route, track = rows["route"].iloc[0], rows["track"].iloc[0]
    interval_m = (round(float(rows["from_m"].min()), 2), round(float(rows["to_m"].max()), 2))
    lengths_m = {cause: round(float(rows["length_m"][rows["cause"] == cause].sum()), 1) for cause in _CAUSES}
    clauses = [f"{formatting.format_length(m)} {_CAUSES[cause]}" for cause, m in lengths_m.items() if m]
    return SurveyPriority(
        route,
        None if pd.isna(track) else track,
        *interval_m,
        formatting.format_km_intervals(inputs.routes[route], [interval_m])[0],
        float(round(rows["cost"].sum())),
        lengths_m["register_only"],
        lengths_m["uncertain"],
        lengths_m["unknown"],
        f"{'; '.join(clauses)}.",
    )
