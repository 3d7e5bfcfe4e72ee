"""`adapt`: fits a classifier to each layer's decisions, and scores the undecided assets again."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd

from rail_gis.adaptation import classifier
from rail_gis.adaptation.examples import CONDITION_LAYER, PRESENT, read_examples
from rail_gis.adaptation.rescoring import rescore_detections, rescore_fasteners
from rail_gis.array_types import Array
from rail_gis.execution.executor import get_cpu_count
from rail_gis.inventory.repository import finalize_update
from rail_gis.inventory.storage.ddl import SIGHTING_TABLES
from rail_gis.inventory.storage.snapshots import ensure_snapshot
from rail_gis.inventory.storage.tables import Tables, build_in_clause
from rail_gis.inventory.storage.update_context import UpdateContext
from rail_gis.inventory.transaction import open_transaction
from rail_gis.inventory.updating.asset_update import derive_points
from rail_gis.progress import Progress, ignore_progress
from rail_gis.schema.asset_classes import ASSET_CLASSES
from rail_gis.vehicle.fasteners.aggregation import count_consecutive_faults
from rail_gis.vision.embeddings import create_feature_engine, embed_crops
from rail_gis.vision.inference import InferenceEngine
from rail_gis.vision.model import load_model

_LAYERS = (CONDITION_LAYER, "poles", "insulators")
_BATCH_CROP_COUNT, _MAX_ASSUMED_COUNT = 64, 200


@dataclass(frozen=True)
class LayerAdaptation:
    """The result of `adapt_models` for one layer.

    Attributes:
        layer: The asset layer.
        decisions: The number of decided assets with a thumbnail, by the reviewer's class.
        adopted: Whether the classifier scored the undecided assets.
        explanation: A sentence that gives the reason.
        accuracy: The classifier's balanced accuracy on held-out decisions; None if there are too few.
        accuracy_before: The same for the model's own answers.
        rescored: The number of undecided assets that were scored again.
        changed: The number of those whose condition or status changed.
    """

    layer: str
    decisions: dict[str, int]
    adopted: bool
    explanation: str
    accuracy: float | None = None
    accuracy_before: float | None = None
    rescored: int = 0
    changed: int = 0


@dataclass(frozen=True)
class AdaptationResult:
    """The result of `adapt_models`.

    Attributes:
        inventory: The inventory's path.
        layers: The result for each layer that has decisions.
        snapshot: The path of a snapshot of the state before; None if no classifier was adopted.
    """

    inventory: str
    layers: list[LayerAdaptation]
    snapshot: str | None


def adapt_models(
    inventory: Path | str, *, models: Path | None = None, progress: Progress = ignore_progress
) -> AdaptationResult:
    """Fit classifiers to the review decisions, and score the undecided assets of the same surveys again.

    A classifier is adopted only if it is better than the model on held-out decisions. No decision is
    changed.

    Args:
        inventory: The inventory's GeoPackage. A snapshot is taken before it is changed.
        models: A directory of centre-point networks whose features replace those of the bundled ones.
        progress: Called with the stage, the completed count and the total.

    Returns:
        For fasteners, poles and insulators, whether a classifier was adopted and what it changed.

    Raises:
        ModelError: If a network in `models` has no features to extract.
    """
    path = Path(inventory)
    with open_transaction(path, write=False) as tables:
        examples = {name: read_examples(tables, ASSET_CLASSES[name]) for name in _LAYERS}
    fitted = [_fit_layer(name, rows, models, progress) for name, rows in examples.items() if len(rows)]
    if not any(result.adopted for result, _ in fitted):
        return AdaptationResult(str(path), [result for result, _ in fitted], None)
    with open_transaction(path, write=True) as tables:
        snapshot = ensure_snapshot(tables, path, "adapt")
        results = [
            _store_scores(tables, result, probability) if result.adopted else result
            for result, probability in fitted
        ]
        finalize_update(tables)
    return AdaptationResult(str(path), results, str(snapshot))


def _fit_layer(
    layer: str, examples: pd.DataFrame, models: Path | None, progress: Progress
) -> tuple[LayerAdaptation, pd.DataFrame]:
    """Return the result and, if it is adopted, class probabilities by `asset_id` and `survey_id`."""
    decided, undecided = examples.dropna(subset="label"), examples[examples["is_undecided"]]
    counts = decided["label"].value_counts().to_dict()
    decided = decided[classifier.select_learnable(decided["label"].to_numpy(str))]
    if decided.empty:
        explanation = f"Too few decisions: two answers need {classifier.MIN_CLASS_DECISIONS} each."
        return LayerAdaptation(layer, counts, False, explanation), pd.DataFrame()
    engine = create_feature_engine(load_model(ASSET_CLASSES[layer].model_name, models))
    assumed_label = "normal" if layer == CONDITION_LAYER else PRESENT
    assumed = undecided[
        (undecided["model_label"] == assumed_label) & (assumed_label in set(decided["label"]))
    ]
    assumed = assumed.sample(min(len(assumed), _MAX_ASSUMED_COUNT), random_state=0)
    crops = [*decided["crop"], *assumed["crop"]]
    features = _embed_in_parallel(engine, crops, partial(progress, f"Learning {layer}"))
    fitted = classifier.fit_classifier(
        features[: len(decided)],
        decided["label"].to_numpy(str),
        decided["model_label"].to_numpy(str),
        features[len(decided) :],
        assumed_label,
    )
    explanation = (
        f"{'Adopted' if fitted.is_better else 'Not adopted'}: the accuracy on held-out decisions is "
        f"{100 * fitted.accuracy:.0f} %, against the model's {100 * fitted.accuracy_before:.0f} %."
    )
    if fitted.accuracy < classifier.MIN_ACCURACY:
        explanation += f" It must reach {100 * classifier.MIN_ACCURACY:.0f} %: decide on more assets."
    accuracies = round(fitted.accuracy, 3), round(fitted.accuracy_before, 3)
    result = LayerAdaptation(layer, counts, fitted.is_better, explanation, *accuracies)
    if undecided.empty or not result.adopted:
        return result, pd.DataFrame()
    features = _embed_in_parallel(engine, undecided["crop"], partial(progress, f"Scoring {layer}"))
    index = undecided.set_index("survey_id", append=True).index
    return result, pd.DataFrame(fitted.predict_probability(features), index, fitted.classes).dropna()


def _embed_in_parallel(
    engine: InferenceEngine, crops: Sequence[bytes], report_progress: Callable[[int, int], None]
) -> Array:
    batches, features = list(batched(crops, _BATCH_CROP_COUNT, strict=False)), []
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        embed_batch = partial(embed_crops, engine, flip=True)
        for batch_features in executor.map(embed_batch, batches, buffersize=2 * get_cpu_count()):
            features.append(batch_features)
            report_progress(len(features), len(batches))
    return np.vstack(features)


def _store_scores(tables: Tables, result: LayerAdaptation, probability: pd.DataFrame) -> LayerAdaptation:
    """Write the new values into the sightings, so that they outlast later updates, and derive the assets."""
    if probability.empty:
        return result
    layer, table = result.layer, SIGHTING_TABLES[result.layer]
    # A reviewer may have decided on more assets in the meantime.
    examples = read_examples(tables, ASSET_CLASSES[layer]).query("is_undecided")
    keys = ["asset_id", "survey_id"]
    sightings = (
        tables.read_rows(table, *build_in_clause("asset_id", examples.index))
        .join(examples.set_index("survey_id", append=True)["model_label"], keys, "inner")
        .join(probability, keys, "inner")
    )
    rescore = rescore_fasteners if layer == CONDITION_LAYER else rescore_detections
    values = rescore(sightings, sightings[probability.columns])
    if values.empty:
        return result
    tables.update_rows(table, values)
    sightings = sightings.loc[values.index]
    asset_ids = sightings["asset_id"].tolist()
    if layer == CONDITION_LAYER:
        asset_ids += _recount_consecutive_faults(tables, sightings["survey_id"].unique())
    derive_points(UpdateContext(tables), layer, asset_ids)
    compared = values.columns.intersection(["condition", "status"])
    changed_count = int((values[compared] != sightings[compared]).any(axis=1).sum())
    return replace(result, rescored=len(values), changed=changed_count)


def _recount_consecutive_faults(tables: Tables, survey_ids: Sequence[str]) -> list[str]:
    """Update `consecutive_faults` in the surveys' sightings, and return the assets whose count changed."""
    table, (where, parameters) = SIGHTING_TABLES[CONDITION_LAYER], build_in_clause("survey_id", survey_ids)
    query = f"""SELECT fid, asset_id, survey_id, track, rail, sleeper, condition, consecutive_faults
        FROM {table.name} WHERE {where} AND sleeper NOT NULL"""
    asset_ids = []
    sightings = pd.read_sql(query, tables.db, "fid", params=parameters).astype({"consecutive_faults": float})
    for _, rows in sightings.groupby(["survey_id", "track"], dropna=False):
        counts = count_consecutive_faults(rows)
        is_changed = ~np.isclose(counts, rows["consecutive_faults"], equal_nan=True)
        tables.update_rows(
            table, rows.assign(consecutive_faults=counts).loc[is_changed, ["consecutive_faults"]]
        )
        asset_ids += rows["asset_id"][is_changed].tolist()
    return asset_ids
