"""The year in which a rail segment reaches a limit of age, tonnage or wear.

A segment here is a row of `rail_segments`.
"""

import math
from typing import Any, NamedTuple

from rail_gis.planning.config import ServiceLife, WearRules


class EndOfLife(NamedTuple):
    """When a limit is reached. `explanation` is a clause for an order's reason, `cause` for its action."""

    year: float  # infinite if unknown
    explanation: str = ""
    cause: str = ""
    is_measured: bool = False  # whether a measured value is at or above the limit


def get_service_start(segment: Any) -> tuple[int | None, str]:
    """Return the year of laying, else of rolling, and a phrase such as `laid in 1998`."""
    if math.isnan(segment.start_year):
        return None, ""
    verb = "laid" if segment.start_year == segment.laid_year else "rolled"
    return int(segment.start_year), f"{verb} in {segment.start_year:.0f}"


def compute_end_of_service(segment: Any, life: ServiceLife, year: int) -> EndOfLife:
    """Return when `segment` reaches the age or the tonnage of `life`, as projected in `year`."""
    start_year, start_text = get_service_start(segment)
    ends = [EndOfLife(math.inf)]
    if start_year is not None:
        ends.append(
            EndOfLife(start_year + life.years, f"was {start_text} and lasts {life.years} years", start_text)
        )
    if life.tonnage_mgt:
        ends.append(_project_tonnage(segment, life.tonnage_mgt, year))
    return min(ends)


def compute_end_of_wear(segment: Any, limits: WearRules, year: int) -> EndOfLife:
    """Return when `segment` reaches a wear limit, at its mean rate of wear since it was laid."""
    ends = [EndOfLife(math.inf)]
    for direction, wear_mm, limit_mm in (
        ("vertical", segment.vertical_wear_mm, limits.vertical_mm),
        ("side", segment.side_wear_mm, limits.side_mm),
    ):
        if not wear_mm > 0:
            continue
        measured_year = year if math.isnan(segment.wear_year) else int(segment.wear_year)
        start_year, start_text = get_service_start(segment)
        cause = f"{wear_mm:g} mm of {direction} wear"
        explanation = f"had {cause} in {measured_year}, and the limit is {limit_mm:g} mm"
        if wear_mm >= limit_mm:
            ends.append(EndOfLife(min(measured_year, year), explanation, cause, is_measured=True))
        elif start_year is not None and start_year < measured_year:
            end_year = start_year + math.ceil((measured_year - start_year) * limit_mm / wear_mm)
            ends.append(EndOfLife(end_year, f"was {start_text}, {explanation}, at the rate so far", cause))
    return min(ends, key=lambda end: (not end.is_measured, end.year))


def _project_tonnage(segment: Any, limit_mgt: float, year: int) -> EndOfLife:
    """Project the load at the annual tonnage or, without one, at the mean rate since laying."""
    start_year, start_text = get_service_start(segment)
    age_years = math.nan if start_year is None else year - start_year
    # A register that has the rail laid before it was rolled describes the rail that lay here earlier.
    is_recorded = segment.tonnage_mgt > 0 and not segment.laid_year < segment.year
    annual_mgt = segment.annual_tonnage_mgt
    carried_mgt = segment.tonnage_mgt if is_recorded else annual_mgt * max(age_years, 0)
    if math.isnan(carried_mgt):
        return EndOfLife(math.inf)
    amount = f"{'' if is_recorded else 'about '}{carried_mgt:,.0f}"
    load, cause = f"has carried {amount} million tonnes and lasts {limit_mgt:,.0f}", f"{amount} MGT carried"
    explanation = f"was {start_text}, {load}" if start_text else load
    if annual_mgt > 0:
        end_year = year + math.ceil((limit_mgt - carried_mgt) / annual_mgt)
        return EndOfLife(end_year, f"{explanation}, at {annual_mgt:g} a year", cause)
    if is_recorded and start_year is not None and start_year < year:
        end_year = start_year + math.ceil(age_years * limit_mgt / carried_mgt)
        return EndOfLife(end_year, explanation + ", at the rate so far" * (end_year > year), cause)
    return EndOfLife(year, load, cause) if carried_mgt >= limit_mgt else EndOfLife(math.inf)
