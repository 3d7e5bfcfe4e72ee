"""The strata of a spot check: groups of model results that each have an error rate."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rail_gis.inventory.storage.tables import Tables
from rail_gis.review.queue import build_fault_filter
from rail_gis.schema.asset_classes import ASSET_CLASSES, AssetClass


@dataclass(frozen=True)
class Stratum:
    """A population of model results.

    Attributes:
        name: The value of `spot_checks.topic`.
        kind: Whether it samples detections, assets in normal condition, or intervals without a detection.
        description: What its error rate counts.
        filters: An SQL condition on the sightings, by asset layer.
        absent_label: For the kind `empty`, the assets that were not detected.
        length_m: For the kind `empty`, the length of an interval.
    """

    name: str
    kind: Literal["finding", "sound", "empty"]
    description: str
    filters: Mapping[str, str]
    absent_label: str = ""
    length_m: float = 0.0

    @property
    def layer(self) -> str:
        """The layer whose coverage delimits the population."""
        return next(iter(self.filters))

    @property
    def model(self) -> str:
        return ASSET_CLASSES[self.layer].model_name


def _build_empty_stratum(noun: str, filters: Mapping[str, str], length_m: float, label: str = "") -> Stratum:
    description = f"empty intervals of {length_m:g} m with a missed {noun}"
    return Stratum(f"no_{noun.replace(' ', '_')}", "empty", description, filters, label or noun, length_m)


def _build_default_strata(
    asset_class: AssetClass, fault_topic: str = "", length_m: float = 0
) -> list[Stratum]:
    """Build strata for a class's detections (split by condition, if it has one) and its empty intervals."""
    layer, noun = asset_class.name, asset_class.display_name
    length_m = length_m or {"flight": 20, "run": 5}[asset_class.survey_kind]
    empty = _build_empty_stratum(noun, {layer: "1"}, length_m)
    if not asset_class.fault_values:
        return [Stratum(layer, "finding", f"reported {noun}s that are wrong", {layer: "1"}), empty]
    faulty, normal = {layer: build_fault_filter(asset_class)}, {layer: "condition = 'normal'"}
    return [
        Stratum(
            fault_topic or f"faulty_{layer}", "finding", f"reported {noun} faults that are wrong", faulty
        ),
        Stratum(f"sound_{layer}", "sound", f"{noun}s reported as normal that are not", normal),
        empty,
    ]


_STRUCTURES = {"poles": "1", "equipment": "kind IS NOT 'electrical_component'"}
_COMPONENTS = {"insulators": "1", "equipment": "kind = 'electrical_component'"}
_MARKS, _JOINTS = {"rolling_marks": "1"}, {"rail_joints": "1"}
# An empty interval is longer than the spacing of fasteners or marks, so it should contain one.
_CUSTOM_STRATA = (
    Stratum("structures", "finding", "reported structures that are wrong", _STRUCTURES),
    _build_empty_stratum("structure", _STRUCTURES, 20, "pole, cantilever, gantry, signal or turnout"),
    Stratum("components", "finding", "reported components that are wrong", _COMPONENTS),
    _build_empty_stratum("component", _COMPONENTS, 20, "insulator or electrical component"),
    *_build_default_strata(ASSET_CLASSES["fasteners"], fault_topic="faults", length_m=1),
    Stratum("marks", "finding", "rolling marks that are misread", _MARKS),
    _build_empty_stratum("mark", _MARKS, 5, "rolling mark"),
    Stratum("joints", "finding", "reported joints that are wrong", _JOINTS),
    _build_empty_stratum("joint", _JOINTS, 5),
)
# Any other point class gets the default strata.
STRATA = _CUSTOM_STRATA + tuple(
    stratum
    for name, asset_class in ASSET_CLASSES.items()
    if asset_class.geometry != "LineString" and not any(name in custom.filters for custom in _CUSTOM_STRATA)
    for stratum in _build_default_strata(asset_class)
)


def group_surveys_by_weights(tables: Tables, stratum: Stratum) -> dict[str, list[str]]:
    """Return the IDs of the surveys that ran the stratum's model, by the hash of its weights.

    A survey with imported detections is a group by itself.
    """
    query = """SELECT survey_id, models FROM surveys WHERE json_extract(models, ?) IS NOT NULL
        OR survey_id IN (SELECT survey_id FROM coverage WHERE layer = ?) ORDER BY survey_id"""
    survey_ids: dict[str, list[str]] = {}
    for survey_id, models in tables.db.execute(query, [f"$.{stratum.model}", stratum.layer]):
        weights = json.loads(models or "{}").get(stratum.model, f"detections of survey {survey_id}")
        survey_ids.setdefault(weights, []).append(survey_id)
    return survey_ids
