"""Writing XLSX: one worksheet for each layer, with typed cells."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from tempfile import TemporaryDirectory
from typing import Any

import xlsxwriter

from rail_gis.exporting.checksums import sign_archive
from rail_gis.exporting.context import (
    DICTIONARY_FIELDS,
    LONG_TEXT_FIELDS,
    LONG_TEXT_TABLE,
    ExportContext,
    build_coordinate_columns,
    build_coordinate_fields,
    format_chunk_name,
)
from rail_gis.exporting.layer_reader import LayerReader
from rail_gis.io.tables import DATA_DICTIONARY_TABLE
from rail_gis.schema.definitions import Field

SHEET_ROWS = 2**20 - 1  # below the heading
_CELL_CHARACTERS = 32_767
_MAX_EXACT_INTEGER = 10**15  # Excel keeps 15 digits
_WIDTHS = (11, 38)
_CREW_FIELDS = (  # empty columns of `work_orders`, which `complete` reads
    Field("done_from", "TEXT", "For the crew: the chainage at which a completed part starts"),
    Field("done_to", "TEXT", "For the crew: the chainage at which it ends"),
    Field("new_steel_grade", "TEXT", "For the crew: the steel grade of the new rail"),
    Field("new_profile", "TEXT", "For the crew: its profile"),
    Field("new_mill", "TEXT", "For the crew: its mill"),
    Field("new_year", "INTEGER", "For the crew: its year of rolling"),
)


def write_workbook(readers: Sequence[LayerReader], context: ExportContext) -> None:
    with TemporaryDirectory(dir=context.staging_directory, ignore_cleanup_errors=True) as temporary_directory:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": temporary_directory}
        workbook = xlsxwriter.Workbook(context.staging_directory / context.output.name, options)
        for reader in map(context.drop_binary_fields, readers):
            _write_layer(workbook, reader, context)
        fields = [Field(name, "TEXT", "") for name in DICTIONARY_FIELDS]
        _SheetWriter(
            workbook, DATA_DICTIONARY_TABLE, fields, {"meaning": 99, "field": 20}, context
        ).append_rows(context.dictionary)
        if context.long_texts:
            fields = [Field(name, "INTEGER" if name == "row" else "TEXT", "") for name in LONG_TEXT_FIELDS]
            _SheetWriter(workbook, LONG_TEXT_TABLE, fields, {}, context).append_rows(
                (*cell_key, text[start : start + _CELL_CHARACTERS])
                for *cell_key, text in context.long_texts
                for start in range(0, len(text), _CELL_CHARACTERS)
            )
            context.warn_of_long_texts(f"the sheet {LONG_TEXT_TABLE}, over several rows")
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from error  # the OSError that it wraps
    sign_archive(context.staging_directory / context.output.name)


def _write_layer(workbook: Any, reader: LayerReader, context: ExportContext) -> None:
    name = reader.layer.name
    reader = reader.add_empty_fields(_CREW_FIELDS if name == "work_orders" else ())
    fields = [*reader.fields, *build_coordinate_fields(reader)]
    context.describe_layer(reader, fields)
    sheets: list[_SheetWriter] = []
    for chunk_number, batch in reader.iter_batches(SHEET_ROWS):
        if chunk_number > len(sheets):
            sheets.append(
                _SheetWriter(
                    workbook, format_chunk_name(name, chunk_number), fields, reader.max_text_lengths, context
                )
            )
        sheets[-1].append_rows(zip(*batch.columns, *build_coordinate_columns(reader, batch), strict=True))
    if len(sheets) > 1:
        context.warnings.append(f"{name} has more rows than a sheet holds, and fills {len(sheets)} sheets.")


class _SheetWriter:
    """Appends rows to a worksheet with a frozen header row and an autofilter."""

    def __init__(
        self,
        workbook: Any,
        name: str,
        fields: Sequence[Field],
        max_text_lengths: dict[str, int],
        context: ExportContext,
    ) -> None:
        self._sheet, self._fields, self._long_texts = workbook.add_worksheet(name), fields, context.long_texts
        self._row_count = 0
        formats = {"TEXT": "@", "DATE": "yyyy-mm-dd", "DATETIME": "yyyy-mm-dd hh:mm:ss"}
        bold = workbook.add_format({"bold": True})
        for column, field in enumerate(fields):
            width = max(
                _WIDTHS[0], len(field.name) + 3, min(max_text_lengths.get(field.name, 0) + 2, _WIDTHS[1])
            )
            cell_format = (
                workbook.add_format({"num_format": formats[field.type]}) if field.type in formats else None
            )
            self._sheet.set_column(column, column, 20 if field.type == "DATETIME" else width, cell_format)
            self._sheet.write_string(0, column, field.name, bold)
        self._sheet.freeze_panes(1, 0)
        writers: dict[str, Callable[[int, int, Any], Any]] = {
            "REAL": self._sheet.write_number,
            "BOOLEAN": self._sheet.write_boolean,
            "INTEGER": self._write_integer,
            "DATE": self._write_date,
            "DATETIME": self._write_date,
        }
        self._writers = [writers.get(field.type, self._write_text) for field in fields]

    def append_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        for values in rows:
            self._row_count += 1
            for column, value in enumerate(values):
                if value is not None:
                    self._writers[column](self._row_count, column, value)
        self._sheet.autofilter(0, 0, self._row_count, len(self._fields) - 1)

    def _write_text(self, row: int, column: int, text: str) -> None:
        if len(text) > _CELL_CHARACTERS:
            self._long_texts.append((self._sheet.name, row, self._fields[column].name, text))
        if text.startswith("<r>") and text.endswith("</r>"):  # the library would pass it on as markup
            self._sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(row, column, text)

    def _write_integer(self, row: int, column: int, number: int) -> None:
        if abs(number) < _MAX_EXACT_INTEGER:
            self._sheet.write_number(row, column, number)
        else:
            self._sheet.write_string(row, column, str(number))

    def _write_date(self, row: int, column: int, text: str) -> None:
        timestamp = datetime.fromisoformat(text)
        if timestamp.tzinfo:
            timestamp = timestamp.astimezone(UTC).replace(tzinfo=None)
        if timestamp.year > 1900:  # Excel's calendar starts there
            self._sheet.write_datetime(row, column, timestamp)
        else:
            self._sheet.write_string(row, column, text)
