"""Recording completed work orders, and undoing that."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rail_gis.errors import InputError
from rail_gis.importing.completion_request import Completion
from rail_gis.importing.crew_sheet import read_crew_sheet
from rail_gis.importing.dates import resolve_record_date
from rail_gis.inventory.repository import finalize_update
from rail_gis.inventory.storage.snapshots import ensure_snapshot
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.inventory.transaction import open_transaction
from rail_gis.inventory.updating.entry_records import EntryRecord, update_records
from rail_gis.inventory.updating.survey_records import apply_survey_edits
from rail_gis.inventory.updating.work_records import (
    build_work_record,
    close_orders,
    list_order_records,
    read_numbered_orders,
    reopen_orders,
)
from rail_gis.progress import Progress, ignore_progress
from rail_gis.rolling_marks.name_aliases import to_catalogue_name
from rail_gis.survey import Skipped

_ORDER_NUMBER = re.compile(r"(?i)(?:WO)?[-\s]*0*(\d+)")
_FIRST_ROLLING_YEAR = 1800


@dataclass(frozen=True)
class CompletionResult:
    """The result of `complete_work_orders`.

    Attributes:
        inventory: The inventory's path.
        completed: The orders that are now done.
        partial: The orders of which a part was recorded, and that stay open.
        reopened: The orders whose work was undone.
        renewed_m: The length of renewed rail, in metres.
        repaired: The number of repaired assets and defects.
        skipped: The spreadsheet's rows and the orders that were not used, each with its reason.
        warnings: Messages for the user.
    """

    inventory: str
    completed: list[str] = field(default_factory=list)
    partial: list[str] = field(default_factory=list)
    reopened: list[str] = field(default_factory=list)
    renewed_m: float = 0.0
    repaired: int = 0
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def complete_work_orders(
    inventory: Path | str,
    orders: Sequence[str] | Path | str,
    *,
    date: datetime.date | str | None = None,
    steel_grade: str | None = None,
    profile: str | None = None,
    mill: str | None = None,
    year: int | None = None,
    km_from: str | None = None,
    km_to: str | None = None,
    undo: bool = False,
    progress: Progress = ignore_progress,
) -> CompletionResult:
    """Record finished work, as dated records in the layer `surveys`.

    Renewed rail becomes a new segment with a predecessor. A repaired asset is present and `normal` until a
    later survey shows otherwise. Completing a whole order again corrects its date and its new rail.

    Args:
        inventory: The inventory GeoPackage. A snapshot of it is taken first.
        orders: Order numbers such as `WO-0012`, or the path of the crew's spreadsheet. The following six
            keywords are the defaults for that spreadsheet's empty cells.
        date: The day on which the work was finished, as a date or as `YYYY-MM-DD`. None is today.
        steel_grade: The steel grade of the new rail. None is unknown.
        profile: Its profile.
        mill: The mill that rolled it.
        year: Its year of rolling.
        km_from: The chainage at which the completed part starts. None is the order's start.
        km_to: The chainage at which it ends. None is the order's end.
        undo: Whether to delete the recorded work of `orders` instead, and reopen them.
        progress: Called with the stage, the steps done and the total.

    Returns:
        The completed, partly completed and reopened orders, the quantities and the skipped rows.

    Raises:
        InputError: An option or an order in `orders` is invalid, or the spreadsheet has no usable row.
            Nothing is stored.
        InventoryError: The inventory cannot be opened or written.
    """
    path = Path(inventory)
    defaults = Completion("", resolve_record_date(date), km_from, km_to, steel_grade, profile, mill, year)
    names = [str(orders)] if isinstance(orders, str | Path) else list(map(str, orders))
    is_sheet = len(names) == 1 and bool(Path(names[0]).suffix)
    requests, skipped = read_crew_sheet(Path(names[0])) if is_sheet else (list(map(Completion, names)), [])
    progress("Recording work", 0, 1)
    with open_transaction(path, write=True) as tables:
        ensure_snapshot(tables, path, "complete")
        apply_survey_edits(tables, path)
        builder = _RecordBuilder(tables)
        for request in requests:
            stated = {name: value for name, value in vars(request).items() if value is not None}
            try:
                (builder.undo_order if undo else builder.complete_order)(replace(defaults, **stated))
            except InputError as error:
                if not is_sheet:
                    raise InputError(f"{request.order_id}: {error}") from error
                skipped.append(Skipped(request.order_id, str(error)))
        if not (builder.records or builder.removed_orders):
            cause = (
                f"{skipped[0].item}: {skipped[0].reason}"
                if skipped
                else "Name an order, or mark one as done."
            )
            raise InputError(f"There is no completed work in {', '.join(names) or 'orders'}. {cause}")
        result = builder.store_records(path)
        finalize_update(tables)
        progress("Recording work", 1, 1)
    return replace(result, skipped=skipped)


def _normalize_order_id(text: str) -> str:
    """Return the number of `WO-0012`, `wo 12` or `12`; any other ID in lower case."""
    match = _ORDER_NUMBER.fullmatch(text.strip())
    return match[1] if match else text.strip().casefold()


def _build_reading(request: Completion, done_on: datetime.date) -> dict[str, Any]:
    if request.year is not None and not _FIRST_ROLLING_YEAR <= request.year <= done_on.year:
        raise InputError(f"year {request.year} is invalid. Give the year of rolling, up to {done_on.year}.")
    names = {"steel_grade": request.steel_grade, "profile": request.profile, "mill": request.mill}
    reading = {name: to_catalogue_name(name, text.strip()) for name, text in names.items() if text}
    return reading | {"year": request.year}


class _RecordBuilder:
    """Validates requests one by one, and stores them together."""

    def __init__(self, tables: Tables) -> None:
        self._context = UpdateContext(tables)
        self._orders = {
            _normalize_order_id(order.order_id): order for order in read_numbered_orders(tables).itertuples()
        }
        self._warnings: list[str] = []
        self.records: list[EntryRecord] = []
        self.removed_orders: list[str] = []

    def complete_order(self, request: Completion) -> None:
        order, done_on = self._find_order(request), resolve_record_date(request.done_on)
        reading, interval_m = _build_reading(request, done_on), self._parse_interval(order, request)
        earlier = [record for record in self.records if record.name == order.order_id]
        if any(record.closes_order for record in earlier):
            raise InputError("it is listed again after its completion.")
        is_correction = str(order.state).strip().lower() == "done"
        if is_correction and np.isfinite(interval_m).any():
            raise InputError("it is already done. Reopen it with --undo before recording a part.")
        record = build_work_record(self._context, order, done_on, reading, interval_m, earlier, is_correction)
        if not (record.entries or record.closes_order):
            raise InputError(f"nothing of it ({order.km_text}) remains to be done in this km range.")
        self.records.append(record)
        if record.entries and done_on.isoformat() < str(order.found_on or ""):
            self._warnings.append(
                f"{order.order_id} was done on {done_on}, before its evidence of {order.found_on}, which is "
                "newer and may override it. Check both dates."
            )

    def undo_order(self, request: Completion) -> None:
        order = self._find_order(request)
        is_done = str(order.state).strip().lower() == "done"
        if not (is_done or list_order_records(self._context.tables, [order.order_id])):
            raise InputError("it has no recorded work to undo.")
        self.removed_orders.append(order.order_id)

    def store_records(self, path: Path) -> CompletionResult:
        tables = self._context.tables
        done_on = {record.name: record.recorded_on for record in self.records if record.closes_order}
        removed_ids = [
            *list_order_records(tables, self.removed_orders),
            *list_order_records(tables, done_on, closes_order=True),
        ]
        update_records(tables, [record for record in self.records if record.entries], removed_ids)
        reopen_orders(tables, self.removed_orders)
        close_orders(tables, done_on)
        entries = [item for record in self.records for item in record.entries.items()]
        return CompletionResult(
            str(path),
            completed=list(done_on),
            partial=list(dict.fromkeys(record.name for record in self.records if record.name not in done_on)),
            reopened=list(dict.fromkeys(self.removed_orders)),
            renewed_m=round(
                sum(float(rows["length_m"].sum()) for name, rows in entries if name == "rail_segments"), 1
            ),
            repaired=sum(len(rows) for name, rows in entries if name != "rail_segments"),
            warnings=self._warnings,
        )

    def _find_order(self, request: Completion) -> Any:
        if (order := self._orders.get(_normalize_order_id(request.order_id))) is None:
            raise InputError(
                "the inventory has no such work order. Give an order_id of the layer work_orders."
            )
        return order

    def _parse_interval(self, order: Any, request: Completion) -> tuple[float, float]:
        route, texts = self._context.routes.get(order.route), (request.km_from, request.km_to)
        if route is None and any(texts):
            raise InputError("it is on no route, so it has no km range. Complete it as a whole.")
        from_m, to_m = (
            route.parse_measure(text) if route and text else default_m
            for text, default_m in zip(texts, (-np.inf, np.inf), strict=True)
        )
        return min(from_m, to_m), max(from_m, to_m)
