"""Immediate saving of review decisions, with undo.

Decisions are written directly to the file. They bypass the project's layers, so a layer's filter cannot hide
their rows, and its unsaved edits are neither saved nor discarded.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qgis.core import QgsProviderRegistry

from .layers import find_inventory_layers, reload_layers
from .queries import DatabaseError, Row, build_in_filter, read_layer_rows, require_table
from .sql_writer import checkpoint_wal, update_rows


@dataclass(frozen=True)
class Decision:
    table: str
    displayed_row: Row  # the row that the user decided on
    values: Row  # the fields to assign

    @property
    def fid(self) -> int:
        return int(self.displayed_row["fid"])


@dataclass
class SaveResult:
    rows: dict[tuple[str, int], Row] = field(default_factory=dict)  # current values, by (table, fid)
    saved: list[Decision] = field(default_factory=list)
    stale: list[Decision] = field(default_factory=list)  # not saved: the row differs from `displayed_row`
    errors: list[str] = field(default_factory=list)  # why any other decisions were not saved
    warnings: list[str] = field(default_factory=list)


class DecisionStore:
    def __init__(self, inventory: Path) -> None:
        self.inventory = inventory
        self._undo_stack: list[list[Decision]] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    def save_decisions(self, decisions: Sequence[Decision]) -> SaveResult:
        """Save `decisions` as one undo step. Those of one table are written atomically."""
        result = self._apply_decisions(decisions)
        if result.saved:
            self._undo_stack.append([_invert_decision(decision, result) for decision in result.saved])
        return result

    def undo_last_step(self) -> SaveResult:
        """Restore the values from before the last step. Decisions that fail remain on the undo stack."""
        decisions = self._undo_stack.pop()
        result = self._apply_decisions(decisions)
        if failed := [decision for decision in decisions if decision not in result.saved + result.stale]:
            self._undo_stack.append(failed)
        return result

    def _apply_decisions(self, decisions: Sequence[Decision]) -> SaveResult:
        result = SaveResult(errors=self._find_edit_conflicts(decisions))
        if result.errors:
            return result
        for table in dict.fromkeys(decision.table for decision in decisions):
            try:
                self._update_table(table, [item for item in decisions if item.table == table], result)
            except DatabaseError as error:
                result.errors.append(f"Not saved to {table}. {error}")
        if result.saved:
            # Checkpoint first: reloading starts a render job, whose read cursors would block it.
            result.warnings = checkpoint_wal(self.inventory)
        if result.rows:
            reload_layers(self.inventory, {table for table, _ in result.rows})
        return result

    def _update_table(self, table: str, decisions: list[Decision], result: SaveResult) -> None:
        layer = require_table(self.inventory, table)
        fid_filter = build_in_filter("fid", (decision.fid for decision in decisions))
        rows = {row["fid"]: row for row in read_layer_rows(layer, fid_filter)}
        current = [decision for decision in decisions if rows.get(decision.fid) == decision.displayed_row]
        stale = [decision for decision in decisions if rows.get(decision.fid) != decision.displayed_row]
        if current:
            update_rows(self.inventory, table, {decision.fid: decision.values for decision in current})
        # Read the rows again, because triggers modify further fields.
        rows |= {row["fid"]: row for row in read_layer_rows(layer, fid_filter)}
        result.rows.update({(table, fid): row for fid, row in rows.items()})
        result.stale += stale
        for decision in current:
            if decision.values.items() <= rows[decision.fid].items():
                result.saved.append(decision)
            else:
                result.errors.append(f"Row {decision.fid} of {table} did not retain the new values.")

    def _find_edit_conflicts(self, decisions: Sequence[Decision]) -> list[str]:
        """Return a message for each project layer whose edit session conflicts with `decisions`."""
        conflicts = []
        for layer in find_inventory_layers(self.inventory):
            if not layer.isEditable():
                continue
            if layer.dataProvider().transaction():
                conflicts.append(f"{layer.name()} is being edited in a transaction. Stop editing it first.")
                continue
            table = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())["layerName"]
            changed = layer.editBuffer().changedAttributeValues()
            deleted = layer.editBuffer().deletedFeatureIds()
            for decision in (decision for decision in decisions if decision.table == table):
                pending = {layer.fields().at(index).name() for index in changed.get(decision.fid, ())}
                if decision.fid in deleted or pending & decision.values.keys():
                    conflicts.append(
                        f"{layer.name()} has unsaved edits to row {decision.fid}. Save or discard them first."
                    )
                    break
        return conflicts


def _invert_decision(decision: Decision, result: SaveResult) -> Decision:
    previous_values = {name: decision.displayed_row[name] for name in decision.values}
    return Decision(decision.table, result.rows[decision.table, decision.fid], previous_values)
