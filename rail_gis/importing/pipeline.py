"""Importing the owner's register as a dated record."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

import pandas as pd

from rail_gis.comparison.register.column_aliases import COLUMN_ALIASES, IMPORT_COLUMN_ALIASES
from rail_gis.comparison.register.loading import check_not_inventory, locate_register
from rail_gis.comparison.register.options import REGISTER_LAYERS, RegisterOptions, build_layer_error
from rail_gis.comparison.register.reader import RegisterFile, read_register_file
from rail_gis.errors import InputError
from rail_gis.geo.linear_referencing.notation import Unit
from rail_gis.importing.dates import resolve_record_date
from rail_gis.importing.entry_rows import RAIL_LAYER, build_entry_rows
from rail_gis.importing.list_types import (
    DEFECT_LIST,
    MEASUREMENT_LIST,
    assign_position_types,
    infer_list_type,
)
from rail_gis.inventory.repository import finalize_update
from rail_gis.inventory.storage.snapshots import ensure_snapshot
from rail_gis.inventory.storage.tables import Tables
from rail_gis.inventory.transaction import open_transaction
from rail_gis.inventory.updating.entry_records import EntryRecord, has_entries, update_records
from rail_gis.inventory.updating.survey_records import apply_survey_edits
from rail_gis.progress import Progress, ignore_progress
from rail_gis.survey import Skipped

IMPORT_LAYERS = (*REGISTER_LAYERS, DEFECT_LIST, MEASUREMENT_LIST)
_ALIASES = COLUMN_ALIASES | IMPORT_COLUMN_ALIASES
_EXAMPLE_COUNT = 3
_STAGE, _STEP_COUNT = "Importing", 3


@dataclass(frozen=True)
class ImportResult:
    """The result of `import_register`.

    Attributes:
        inventory: The inventory's path.
        register: The register's path.
        date: The ISO date as of which the register holds.
        rows: The number of data rows in the register.
        columns: The heading that each field was read from.
        unread: The other headings, whose columns are kept in `owner_attributes`.
        fields: The fields that a column can be mapped to.
        examples: The first few values under each heading.
        survey_id: The import's ID in the layer `surveys`; None in a preview.
        imported: The number of entries, by layer. A row for both rails counts twice.
        length_m: The total length of the imported rail, in metres.
        skipped: The rows that were not used, each with its reason.
        contradictions: The number of rows of `changes` in which a survey contradicts the register.
        warnings: Messages about unreadable values, overlaps and assumptions.
        error: In a preview, why the register cannot be imported with this mapping.
    """

    inventory: str
    register: str
    date: str
    rows: int
    columns: dict[str, str]
    unread: list[str]
    fields: list[str]
    examples: dict[str, list[str]]
    survey_id: str | None = None
    imported: dict[str, int] = field(default_factory=dict)
    length_m: float = 0.0
    skipped: list[Skipped] = field(default_factory=list)
    contradictions: int = 0
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def import_register(
    inventory: Path | str,
    register: Path | str,
    *,
    date: datetime.date | str | None = None,
    layer: str | None = None,
    sheet: str | None = None,
    route: str | None = None,
    track: str | None = None,
    crs: str | None = None,
    unit: Unit | None = None,
    columns: Mapping[str, str] | None = None,
    preview: bool = False,
    progress: Progress = ignore_progress,
) -> ImportResult:
    """Import the owner's assets, defects, wear or annual tonnage, as a dated record in the layer `surveys`.

    Surveys override the register where they saw. A newer one replaces it, and `remove_survey` removes it.

    Args:
        inventory: The inventory GeoPackage, which must hold the register's routes.
        register: A CSV file, an XLSX workbook or a vector file.
        date: The day as of which the register holds, as a date or as `YYYY-MM-DD`. None is today.
        layer: What it lists: an asset layer such as `poles`, `defects`, or `measurements` for wear and annual
            tonnage. None infers it.
        sheet: The worksheet or vector layer to read, if the file has several.
        route: The route of the rows that name none.
        track: The track of the rows that name none.
        crs: The CRS of the register's coordinates, such as `EPSG:25832`.
        unit: The unit of chainage values that are plain numbers.
        columns: Maps a field to its heading, as in `{"owner_id": "Tag"}`. An empty heading ignores the field.
        preview: Whether to return the column mapping and the counts without storing anything.
        progress: Called with the stage, the steps done and the total.

    Returns:
        The column mapping, the counts, the skipped rows and the warnings.

    Raises:
        InputError: An option is invalid, or the register cannot be read or located. Nothing is stored.
        InventoryError: The inventory cannot be opened or written.
    """
    inventory, path, recorded_on = Path(inventory), Path(register), resolve_record_date(date)
    if layer not in (None, *IMPORT_LAYERS):
        raise InputError(f"--layer {layer} is invalid. Choose from {', '.join(IMPORT_LAYERS)}.")
    list_type = layer if layer in (DEFECT_LIST, MEASUREMENT_LIST) else None
    options = RegisterOptions(
        inventory, None if list_type else layer, sheet, route, track, crs, unit, columns or {}
    )
    progress(_STAGE, 0, _STEP_COUNT)
    check_not_inventory(path, inventory)
    file = read_register_file(path, options.columns, sheet, layer, _ALIASES)
    list_type = list_type if layer else infer_list_type(file)
    result = _describe_file(inventory, file, recorded_on)
    progress(_STAGE, 1, _STEP_COUNT)
    with open_transaction(inventory, write=not preview) as tables:
        try:
            record = _build_record(tables, file, options, list_type, recorded_on)
        except InputError as error:
            if preview:
                return replace(result, error=str(error))
            raise
        result = _add_counts(result, record, list_type)
        if not preview:
            progress(_STAGE, 2, _STEP_COUNT)
            contradiction_count = _store_record(tables, inventory, record)
            result = replace(result, survey_id=record.survey_id, contradictions=contradiction_count)
        progress(_STAGE, _STEP_COUNT, _STEP_COUNT)
    return result


def _describe_file(inventory: Path, file: RegisterFile, recorded_on: datetime.date) -> ImportResult:
    examples = {
        heading: texts.dropna().head(_EXAMPLE_COUNT).tolist()
        for heading, texts in file.format_columns().items()
    }
    return ImportResult(
        str(inventory),
        str(file.path),
        recorded_on.isoformat(),
        len(file.table),
        file.headings,
        file.unread_headings,
        list(_ALIASES),
        examples,
    )


def _build_record(
    tables: Tables,
    file: RegisterFile,
    options: RegisterOptions,
    list_type: str | None,
    recorded_on: datetime.date,
) -> EntryRecord:
    located = locate_register(file, tables, options, assign_position_types(file) if list_type else None)
    if located.is_layer_assumed:
        raise build_layer_error(file.path, IMPORT_LAYERS)
    failed = located.entries[located.entries["error"].notna()]
    file.row_errors.update(zip(failed["register_row"], failed["remark"], strict=True))
    for line in file.table.cells.index.difference(located.entries["register_row"]):
        file.row_errors.setdefault(line, "its type is not among the imported layers")
    entries = dict(build_entry_rows(file, located, list_type))
    skipped = [Skipped(f"line {line}", reason) for line, reason in sorted(file.row_errors.items())]
    if not entries:
        raise InputError(f"{file.path}, {skipped[0].item}: {skipped[0].reason}. No row can be imported.")
    return EntryRecord(
        _compute_record_id(file, recorded_on, entries),
        "register",
        file.path.name,
        recorded_on,
        entries,
        str(file.path.resolve().parent),
        skipped,
        list(dict.fromkeys(file.warnings)),
    )


def _compute_record_id(
    file: RegisterFile, recorded_on: datetime.date, entries: Mapping[str, pd.DataFrame]
) -> str:
    """Return an ID that a corrected file of the same name, date and tracks shares, and so replaces it."""
    scope = {
        name: sorted(set(zip(rows["route"].fillna(""), rows["track"].fillna(""), strict=True)))
        for name, rows in entries.items()
    }
    return (
        f"register-{sha256(repr([file.path.name, file.sheet, recorded_on, scope]).encode()).hexdigest()[:8]}"
    )


def _add_counts(result: ImportResult, record: EntryRecord, list_type: str | None) -> ImportResult:
    rails = None if list_type else record.entries.get(RAIL_LAYER)
    return replace(
        result,
        imported={list_type or name: len(rows) for name, rows in record.entries.items()},
        length_m=0.0 if rails is None else round(float(rails["length_m"].sum()), 1),
        skipped=list(record.skipped),
        warnings=list(record.warnings),
    )


def _store_record(tables: Tables, inventory: Path, record: EntryRecord) -> int:
    """Store `record`, and return the number of contradictions of it."""
    if has_entries(tables, record.survey_id):
        ensure_snapshot(tables, inventory, "import")
    apply_survey_edits(tables, inventory)
    update_records(tables, [record])
    finalize_update(tables)
    query = "SELECT count(*) FROM changes WHERE change = 'contradicted' AND earlier_survey_id = ?"
    return int(tables.query_column(query, [record.survey_id])[0])
