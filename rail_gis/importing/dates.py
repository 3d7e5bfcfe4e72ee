"""The date of an import or of completed work."""

from datetime import date

from rail_gis.errors import InputError


def resolve_record_date(value: date | str | None) -> date:
    """Return the date `value`, or today for None.

    Raises:
        InputError: `value` is not an ISO date, or is in the future, where it would override later surveys.
    """
    try:
        day = date.fromisoformat(str(value).strip()[:10]) if value else date.today()
    except ValueError:
        raise InputError(f"date {value} is invalid. Write it as YYYY-MM-DD, such as 2026-05-12.") from None
    if day > date.today():
        raise InputError(f"date {day} is in the future. Give today or an earlier day.")
    return day
