"""`train`: trains a model on labels or renders, and adopts it unless the current one is better."""

import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from rail_gis.errors import InputError
from rail_gis.execution.result_cache import compute_fingerprint, read_file_stamps
from rail_gis.progress import Progress, ignore_progress
from rail_gis.simulation.aerial.terrain import SEASONS
from rail_gis.training.finetuning.labelled_images import build_training_set
from rail_gis.training.finetuning.prepared_dataset import PreparedDataset
from rail_gis.training.model_configs import MODEL_CONFIGS
from rail_gis.training.model_promotion import finish_promotion, promote_model
from rail_gis.vision.datasets.loader import read_dataset
from rail_gis.vision.model import BUNDLED_MODELS, MODEL_NAMES, Model, load_ensemble

_FINE_TUNING_MINUTES, _FINE_TUNING_STEPS, _FROM_SCRATCH_MINUTES = 10, 6000, 60
_ENSEMBLE_MODELS = ("structures", "components")


@dataclass(frozen=True)
class TrainingResult:
    """The result of `train`.

    Attributes:
        adopted: Whether the new model was written to the models directory.
        verdict: A sentence that gives the reason.
        weights: The path of the ONNX file; in a temporary directory if the model was not adopted.
        curves: The path of the PNG with the training curves, beside `weights`.
        scores: The new model's `precision`, `recall` and `f1`, and `iou` for a mask.
        scores_before: The same for the previous model, or None if there was none.
        scored_on: A description of the scoring images.
        classes: For each class, the label count `labels`, `f1_before` and `f1`.
        threshold: The new model's score threshold.
        steps: The training steps, summed over the folds.
        notes: Warnings and remarks.
        skipped: The reason for each unused image, by path.
    """

    adopted: bool
    verdict: str
    weights: str
    curves: str
    scores: dict[str, float]
    scores_before: dict[str, float] | None
    scored_on: str
    classes: dict[str, dict[str, float | None]]
    threshold: float
    steps: int
    notes: list[str]
    skipped: dict[str, str]


def train(
    name: str,
    folder: Path,
    *,
    labels: Sequence[Path] = (),
    classes: Mapping[str, str] | None = None,
    metres_per_px: float | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    batch: int | None = None,
    folds: int = 1,
    start: Path | None = None,
    network: str | None = None,
    without: Collection[str] = (),
    always_adopt: bool = False,
    data: Path | None = None,
    fonts: Path | None = None,
    without_season: str = "",
    test_images: int | None = None,
    progress: Progress = ignore_progress,
) -> TrainingResult:
    """Train one model, and adopt it unless the current one is better. An interrupted call resumes.

    Args:
        name: `tracks`, `structures`, `components`, `fasteners`, `marks` or `all_classes`.
        folder: The models directory, which receives the adopted model.
        labels: YOLO, COCO or VOC datasets to fine-tune on. If empty, the model is trained on renders.
        classes: Maps a dataset's class name to one of the model's, or to `background`.
        metres_per_px: The scale of the datasets that state none.
        minutes: The time budget for all folds. Default with `labels`: 10 for each fold, or 60 from scratch.
        steps: The step budget for each fold.
        batch: The batch size. Default: 12; 4 for YOLO11 and 2 for RT-DETR.
        folds: The number of ensemble members, for `structures` and `components`.
        start: The initial weights. Default with `labels`: the model in `folder`, or else the bundled one.
            Default without `labels`: an ImageNet backbone, which is downloaded.
        network: `centre-point`, `dlip`, `yolo11` or `rtdetr`. The last three start from random weights
            unless `start` is given.
        without: The DLIP components to disable.
        always_adopt: Whether to adopt the new model even if it is worse.
        data: A directory of public datasets to mix with the renders.
        fonts: A directory of further typefaces for `marks`.
        without_season: A season to exclude from the aerial renders.
        test_images: The number of held-out renders. Default: 600, or 100 with `labels`.
        progress: Called with the stage, the completed count and the total.

    Returns:
        The scores, and whether the model was adopted.

    Raises:
        InputError: An option or a dataset is invalid.
        ModelError: The initial weights do not match the model or the network.
    """
    folder, start = Path(folder), Path(start) if start else None
    _validate_options(name, folder, bool(labels), folds, bool(classes or metres_per_px))
    if without_season and without_season not in SEASONS:
        raise InputError(f"--without-season {without_season!r} is unknown. Choose from {', '.join(SEASONS)}.")
    # These modules import PyTorch, whose presence was only just checked.
    from rail_gis.training import model_cards, model_comparison
    from rail_gis.training.network_selection import select_network
    from rail_gis.training.trainer import Trainer

    finish_promotion(name, folder)
    config, baseline = MODEL_CONFIGS[name], _load_current_models(name, folder, or_bundled=bool(labels))
    network_config = select_network(
        name, config, network, without, start, baseline[0] if baseline and labels else None, batch
    )
    datasets = [read_dataset(Path(path), name) for path in labels]
    training_set = build_training_set(datasets, config, classes or {}, metres_per_px) if labels else None
    if not (steps or minutes):
        steps, minutes = (None, _FROM_SCRATCH_MINUTES * folds) if labels else (config.steps, None)
        if labels and network_config.start:
            steps, minutes = _FINE_TUNING_STEPS, _FINE_TUNING_MINUTES * folds
    source = config.source(data, fonts, without_season)
    options = {"--data": data and "DATA", "--fonts": fonts and "FONTS", "--without-season": without_season}
    options |= {
        "--steps": str(steps or ""),
        "--minutes": f"{minutes:g}" if minutes else "",
        "--batch": str(batch or ""),
    }
    card = model_cards.build_initial_card(
        name, network_config, source, options, [Path(path) for path in labels], folds
    )
    dataset = (
        PreparedDataset.from_training_set(training_set, config, card, folds, progress)
        if training_set
        else None
    )
    if dataset and dataset.plain_image_px:
        card.plain_image_px = dataset.plain_image_px

    weights = read_file_stamps([network_config.start] if network_config.start else [])
    key = compute_fingerprint(
        network_config, weights, data, fonts, without_season, steps, folds, training_set and training_set.key
    )
    with _open_work_directory(folder, f".{name}.{key[:8]}.work") as staged:
        trainer = Trainer(
            config, network_config, source, card, steps, minutes and 60 * minutes / folds, staged
        )
        if dataset:
            result = model_comparison.compare_on_labels(
                trainer, dataset, baseline, _load_current_models("tracks", folder), test_images
            )
        else:
            result = model_comparison.compare_on_renders(trainer, baseline, test_images, progress)
        adopted = always_adopt or not result.rejection_reason
        if adopted:
            promote_model(name, staged, folder)
        result_directory = (
            folder if adopted else Path(shutil.move(staged, tempfile.mkdtemp(prefix="rail-gis-")))
        )
    return TrainingResult(
        adopted,
        result.describe_result(adopted),
        str(result_directory / f"{name}.onnx"),
        str(result_directory / f"{name}.curves.png"),
        result.card.scores,
        result.scores_before,
        result.card.scored_on,
        result.classes,
        result.card.threshold,
        result.steps,
        [*(training_set.notes if training_set else []), *result.notes],
        training_set.skipped if training_set else {},
    )


def _validate_options(
    name: str, directory: Path, has_labels: bool, folds: int, has_label_options: bool
) -> None:
    if name not in MODEL_CONFIGS:
        raise InputError(f"There is no model named {name!r}. Choose one of: {', '.join(MODEL_CONFIGS)}.")
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: it is a file. Give a directory for the models.")
    if has_labels and directory.resolve() == BUNDLED_MODELS.resolve():
        raise InputError(f"{directory}: an update overwrites the bundled models. Choose another directory.")
    if not has_labels and (folds > 1 or has_label_options):
        raise InputError("--folds, --class and --metres-per-px are for labelled sets. Add --labels.")
    if folds < 1 or (folds > 1 and name not in _ENSEMBLE_MODELS):
        raise InputError(
            f"--folds {folds}: only {' and '.join(_ENSEMBLE_MODELS)} support an ensemble, of 2 or more."
        )
    if not all(map(find_spec, ("torch", "onnxscript", "yaml"))):
        raise InputError('Training needs the `train` extra. In the checkout, run: pip install ".[train]"')


def _load_current_models(name: str, directory: Path, or_bundled: bool = True) -> list[Model]:
    """Load the ensemble that a survey with `--models directory` would run."""
    if any((directory / f"{name}{suffix}").exists() for suffix in (".onnx", ".pt")):
        return load_ensemble(name, directory)
    return load_ensemble(name) if or_bundled and name in MODEL_NAMES else []


@contextmanager
def _open_work_directory(directory: Path, name: str) -> Iterator[Path]:
    """Yield an empty staging directory. Its parent is kept after an interruption if it has a checkpoint."""
    work_directory, existed, finished = directory / name, directory.exists(), False
    shutil.rmtree(work_directory / "model", ignore_errors=True)
    (work_directory / "model").mkdir(parents=True)
    try:
        yield work_directory / "model"
        finished = True
    finally:
        if finished or not any(work_directory.glob("*.state")):
            shutil.rmtree(work_directory, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                directory.rmdir()  # succeeds only if it is empty
