"""A statement that a work order was completed, in whole or in part."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Completion:
    """One row of a crew's spreadsheet, or one order on the command line. None means not stated.

    Attributes:
        order_id: The order's number, such as `WO-0012`.
        done_on: The day on which the work was finished.
        km_from: The chainage, as typed, at which the completed part starts. None is the order's start.
        km_to: The chainage at which it ends. None is the order's end.
        steel_grade: The steel grade of the new rail.
        profile: Its profile.
        mill: The mill that rolled it.
        year: Its year of rolling.
    """

    order_id: str
    done_on: date | None = None
    km_from: str | None = None
    km_to: str | None = None
    steel_grade: str | None = None
    profile: str | None = None
    mill: str | None = None
    year: int | None = None
