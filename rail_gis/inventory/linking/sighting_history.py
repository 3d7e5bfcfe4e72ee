"""One layer's sightings in memory, while they are linked into assets.

Each survey is linked to those with earlier dates. When a survey is added, replaced or removed, the later
ones that overlap it are linked again, so the result does not depend on the order of loading.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from rail_gis.array_types import Array
from rail_gis.inventory.assets.edit_detection import compare_cells
from rail_gis.inventory.linking.matching import (
    MARK_IDENTITY_COLUMNS,
    Pairs,
    add_xyz_columns,
    is_covered,
    match_assets,
    select_one_to_one,
)
from rail_gis.inventory.storage.ddl import LINKS, SIGHTING_TABLES
from rail_gis.inventory.storage.tables import coerce_column_types
from rail_gis.inventory.storage.update_context import UpdateContext, generate_asset_ids
from rail_gis.schema.asset_classes import ASSET_CLASSES, RUN_LAYERS
from rail_gis.schema.layers import Layer

_RAIL_POSITION_COLUMNS = (
    "route",
    "track",
    "rail",
    "side",
    "measure_m",
    "offset_m",
    "measure_from_m",
    "measure_to_m",
)
_IDENTITY_COLUMNS = (
    "asset_id",
    "survey_id",
    "accuracy_m",
    "kind",
    "condition",
    "suspected_fault",
    "views",
    *MARK_IDENTITY_COLUMNS,
)


@dataclass(frozen=True)
class SurveyChange:
    """The survey that is added, replaced or removed. Without a `survey_id`, all surveys are linked again."""

    survey_id: str | None = None
    since: str = ""  # the earlier of its old and new ISO date
    sightings: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # from `select_linking_columns`
    old_coverage: pd.DataFrame | None = None

    def list_affected_surveys(self, context: UpdateContext, boxes: pd.Series) -> list[str]:
        """List the surveys to link again, oldest first. `boxes` holds each survey's extent."""
        selected = [boxes[self.survey_id]] if self.survey_id in boxes else []
        surveys = []
        for survey_id, date in context.dates.items():
            later = survey_id in boxes and (date or "") >= self.since
            if later and (not self.survey_id or shapely.intersects(boxes[survey_id], selected).any()):
                surveys.append(survey_id)
                selected.append(boxes[survey_id])
        return surveys


def select_linking_columns(layer: Layer, rows: pd.DataFrame) -> pd.DataFrame:
    """Reduce `rows` to the columns that linking needs."""
    linking_layer = _build_linking_layer(layer)
    rows = coerce_column_types(
        linking_layer,
        rows[rows.columns.intersection(["geom"] * bool(linking_layer.geometry) + linking_layer.field_names)],
    )
    return add_xyz_columns(rows) if linking_layer.geometry else rows


def _build_linking_layer(layer: Layer) -> Layer:
    sightings, is_on_rail = SIGHTING_TABLES[layer.name], layer.name in RUN_LAYERS
    names = (*_IDENTITY_COLUMNS, *LINKS[layer.name], *(_RAIL_POSITION_COLUMNS if is_on_rail else ()))
    fields = tuple(field for field in sightings.fields if field.name in names)
    return replace(sightings, geometry=None if is_on_rail else sightings.geometry, fields=fields)


class SightingHistory:
    """Stored and incoming sightings of one layer.

    Attributes:
        rows: Stored sightings have a `fid`, incoming ones a `key`. Sightings of one asset share an integer
            `chain`, which `assign_asset_ids` turns into an `asset_id`.
        outdated: The changed survey's previous sightings.
        pins: Assets that a user added or moved, or that no survey observes.
    """

    def __init__(
        self,
        context: UpdateContext,
        layer: Layer,
        survey_id: str | None,
        incoming: pd.DataFrame | None,
        where: str = "1",
        parameters: Sequence[Any] = (),
    ) -> None:
        self.context, self.layer, self._links = context, layer, list(LINKS[layer.name])
        stored = context.tables.scan_rows(_build_linking_layer(layer), where, parameters)
        stored = add_xyz_columns(stored) if "geom" in stored else stored
        is_outdated = (stored["survey_id"] == survey_id).to_numpy()
        self.outdated = stored[is_outdated].assign(chain=np.arange(is_outdated.sum()))
        incoming = stored[:0] if incoming is None else incoming
        stored = stored[~is_outdated] if is_outdated.any() else stored
        parts = stored.reset_index(names="fid"), incoming.reset_index(names="key")
        self.rows = pd.concat(parts, ignore_index=True)
        self.ranks = context.get_ranks(self.rows["survey_id"].to_numpy())
        self._positions = pd.Series(self.ranks).groupby(self.ranks).indices
        self._stored_links = self.rows[["asset_id", *self._links]].copy()
        self.pins = self.rows[:0]
        """Where people put assets, and where those lie that no survey sees."""

    def select_survey(self, survey_id: str) -> pd.DataFrame:
        return self.rows.iloc[self._positions.get(self.context.get_ranks(np.array([survey_id]))[0], [])]

    def set_column(self, rows: pd.Index, name: str, values: Any) -> None:
        column = self.rows[name].to_numpy(copy=True)
        column[rows] = values
        self.rows[name] = pd.Series(column, dtype=column.dtype)

    def inherit_ids(self, incoming: pd.DataFrame) -> None:
        """Copy IDs from `outdated` to the matching `incoming` rows, which must be registered to them."""
        outdated = self.outdated
        if self.layer.geometry == "LineString":
            # If another run observed the segment too, the new reading must match it again.
            outdated = outdated[~outdated["asset_id"].isin(self.rows["asset_id"])]
        new, old, _ = match_assets(self.layer, incoming, outdated)
        self.set_column(incoming.index[new], "asset_id", outdated["asset_id"].to_numpy()[old])

    def unlink_surveys(self, survey_ids: Sequence[str | None]) -> None:
        """Clear all links that were derived from `survey_ids`."""
        is_unlinked = self.rows["survey_id"].isin(survey_ids).to_numpy()
        for name in self._links:
            cleared = self.rows[name].isin(survey_ids) if name == "missed_by" else is_unlinked
            self.set_column(
                self.rows.index[cleared], name, None if self.rows[name].dtype == object else np.nan
            )
        chain = np.arange(len(self.rows)) + len(self.rows)
        chain[~is_unlinked] = pd.factorize(self.rows["asset_id"].to_numpy()[~is_unlinked])[0]
        self.rows["chain"] = chain

    def select_earlier(self, survey_id: str) -> pd.DataFrame:
        """Select the sightings of the surveys before `survey_id`, oldest first."""
        return self.rows.iloc[self._find_earlier_indices(survey_id)]

    def _find_earlier_indices(self, survey_id: str) -> Array:
        before = np.flatnonzero(self.ranks < self.context.get_ranks(np.array([survey_id]))[0])
        return before[np.argsort(self.ranks[before], kind="stable")]

    def select_latest_before(self, survey_id: str) -> pd.DataFrame:
        """Select each asset's last sighting before `survey_id`, with its first survey's rank as `origin`."""
        indices = self._find_earlier_indices(survey_id)
        chain = pd.Index(self.rows["chain"].to_numpy()[indices])
        origin = pd.Series(self.ranks[indices]).groupby(chain).transform("min").to_numpy()
        last = ~chain.duplicated(keep="last")
        return self.rows.iloc[indices[last]].assign(origin=origin[last])

    def match_sightings(self, sightings: pd.DataFrame, existing: pd.DataFrame) -> Pairs:
        """Match registered `sightings` with `existing` ones, at their computed or pinned positions."""
        owners = pd.Series(np.arange(len(existing)), existing["asset_id"].to_numpy())
        owners = owners[owners.index.isin(self.pins["asset_id"])].groupby(level=0).last()
        pins = self.pins[self.pins["asset_id"].isin(owners.index)]
        indices = np.r_[np.arange(len(existing)), owners[pins["asset_id"]].to_numpy(int)]
        new, old, gap_m = match_assets(
            self.layer, sightings, pd.concat([existing, pins]).assign(chain=indices)
        )
        return new, indices[old], gap_m

    def link_sightings(
        self,
        sightings: pd.DataFrame,
        existing: pd.DataFrame,
        pairs: Pairs,
        survey_id: str,
        coverage: pd.DataFrame,
        to_survey_frame: Callable[[str, pd.DataFrame], pd.DataFrame],
    ) -> None:
        """Join `pairs` into chains, and mark unmatched sightings as new or missed where `coverage` allows.

        `to_survey_frame` converts registered rows to one survey's unregistered positions.
        """
        context, (new, old, _) = self.context, pairs
        day = context.get_day(survey_id)
        self.set_column(sightings.index[new], "chain", existing["chain"].to_numpy()[old])
        missed_by = existing["missed_by"].to_numpy()[old]
        missed_on = context.get_days(missed_by)
        self.set_column(existing.index[old[missed_on == day]], "missed_by", None)
        self.set_column(sightings.index[new[missed_on < day]], "new_since", missed_by[missed_on < day])

        coverage_by_survey = dict(iter(coverage[coverage["layer"] == self.layer.name].groupby("survey_id")))

        asset_class = ASSET_CLASSES[self.layer.name]
        margin_m = max(asset_class.coverage_margin_m, asset_class.match_tolerance_m)

        def in_view_of(covering_survey_id: str, rows: pd.DataFrame) -> pd.Index:
            return rows.index[
                is_covered(
                    to_survey_frame(covering_survey_id, rows),
                    coverage_by_survey[covering_survey_id],
                    margin_m,
                )
            ]

        unmatched = existing.drop(existing.index[old])
        unmatched = unmatched[
            unmatched["missed_by"].isna() & (context.get_days(unmatched["survey_id"].to_numpy()) < day)
        ]
        if survey_id in coverage_by_survey and len(unmatched):
            self.set_column(in_view_of(survey_id, unmatched), "missed_by", survey_id)
        unmatched_new = sightings.drop(sightings.index[new])
        for covering_survey_id in reversed(context.dates):
            if (
                len(unmatched_new)
                and covering_survey_id in coverage_by_survey
                and context.get_day(covering_survey_id) < day
            ):
                absent = in_view_of(covering_survey_id, unmatched_new)
                self.set_column(absent, "new_since", covering_survey_id)
                unmatched_new = unmatched_new.drop(absent)

    def assign_asset_ids(self, registered: pd.DataFrame) -> Pairs:
        """Give each chain the oldest ID of its sightings, else a matching unobserved asset's, else a new one.

        Returns:
            The pairs of rows and the unobserved assets whose IDs they took.
        """
        chain, chains = pd.factorize(self.rows["chain"].to_numpy())
        stored_ids, ids = self.rows["asset_id"].to_numpy(), np.full(len(chains), None)
        assigned = np.flatnonzero(pd.notna(stored_ids))
        best = assigned[
            select_one_to_one(chain[assigned], pd.factorize(stored_ids[assigned])[0], self.ranks[assigned])
        ]
        ids[chain[best]] = stored_ids[best]

        unobserved = self.pins[self.pins["survey_id"].isna() & ~self.pins["asset_id"].isin(stored_ids[best])]
        unassigned = np.flatnonzero(pd.isna(ids[chain]) & (len(unobserved) > 0))
        unassigned = unassigned[~pd.Index(chain[unassigned]).duplicated()]
        new, old, gap_m = match_assets(
            self.layer, registered.iloc[unassigned], unobserved.assign(chain=unobserved["asset_id"])
        )
        ids[chain[unassigned[new]]] = unobserved["asset_id"].to_numpy()[old]

        is_new = pd.isna(ids)
        ids[is_new] = generate_asset_ids(is_new.sum())
        exchanged = assigned[stored_ids[assigned] != ids[chain[assigned]]]
        self.context.regrouped.update(stored_ids[exchanged], ids[chain[exchanged]])
        self.rows["asset_id"] = pd.Series(ids[chain], dtype=object)
        self.rows["is_first"] = (is_new & (np.bincount(chain, minlength=len(ids)) == 1))[chain]
        return unassigned[new], old, gap_m

    def select_relinked(self) -> pd.DataFrame:
        """Select the stored sightings whose links changed, indexed by `fid`, with their `old_id`."""
        before = self._stored_links
        selected = self.rows["fid"].notna() & compare_cells(self.rows, before, list(before)).any(axis=1)
        rows = self.rows[selected].assign(old_id=before["asset_id"][selected])
        return rows.set_index(rows["fid"].astype(int))[[*before, "survey_id", "old_id"]]

    def select_incoming(self) -> pd.DataFrame:
        """Select the incoming sightings' links, indexed by key. `is_first` marks an asset without history."""
        rows = self.rows[["key", "is_first", *self._stored_links]][self.rows["key"].notna()]
        first = rows["is_first"] & rows[self._links].isna().all(axis=1)
        return rows[["asset_id", *self._links]].assign(is_first=first).set_axis(rows["key"].astype(int))
