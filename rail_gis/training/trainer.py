"""Training of one network: a single model, or one member of an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from rail_gis.progress import Progress
from rail_gis.training.data.sample import Sample, Sampler
from rail_gis.training.evaluation.threshold_tuning import THRESHOLDS, MatchCounts, count_matches
from rail_gis.training.finetuning.labelled_images import LabelledImage
from rail_gis.training.finetuning.prepared_dataset import PreparedDataset
from rail_gis.training.finetuning.splits import Fold
from rail_gis.training.finetuning.tiles import Tile, WindowSampler
from rail_gis.training.loop import History, fit_network
from rail_gis.training.model_configs import ModelConfig
from rail_gis.training.network_selection import NetworkConfig
from rail_gis.training.networks.ultralytics_adapter import build_square_sampler
from rail_gis.training.synthetic.base import SampleSource
from rail_gis.vision.model import Model, load_model
from rail_gis.vision.model_card import ModelCard

_RENDERED_FRACTION = 0.25  # prevents forgetting of the classes that the datasets lack
_HELD_OUT_BATCHES = 2


@dataclass(frozen=True)
class EnsembleMember:
    model: Model
    history: History
    tuning: MatchCounts  # at the lowest threshold


@dataclass(frozen=True)
class Trainer:
    config: ModelConfig
    network_config: NetworkConfig
    source: SampleSource
    card: ModelCard
    steps: int | None
    seconds: float | None
    staged: Path  # the staging directory, inside the work directory

    def train_on_renders(self, held_out: Sequence[Sample], progress: Progress) -> EnsembleMember:
        model, history = self._train_member(self.card.name, self.source.sample_training, None, progress)
        tuning = MatchCounts.concatenate_counts(
            [count_matches([model], sample, self.config, THRESHOLDS[0]) for sample in held_out]
        )
        return EnsembleMember(model, history, tuning)

    def train_on_labels(self, dataset: PreparedDataset, baseline: Sequence[Model]) -> list[EnsembleMember]:
        tiles = dataset.write_all_tiles(self.staged.with_name("tiles"), baseline)
        return [
            self._train_fold(dataset, number, fold, tiles) for number, fold in enumerate(dataset.folds, 1)
        ]

    def _train_fold(
        self, dataset: PreparedDataset, number: int, fold: Fold, tiles: dict[LabelledImage, list[Tile]]
    ) -> EnsembleMember:
        height, width = self.source.sample_training(np.random.default_rng(0)).pixels.shape[:2]
        training, held_out = (
            WindowSampler([tile for image in images for tile in tiles[image]], self.config, (width, height))
            for images in (fold.training, fold.tuning)
        )

        def sample_window(rng: Generator) -> Sample:
            return (
                self.source.sample_training(rng)
                if rng.random() < _RENDERED_FRACTION
                else training.sample_window(rng)
            )

        def report_progress(stage: str, done: int, total: int) -> None:
            dataset.progress(stage + f" fold {number}" * (len(dataset.folds) > 1), done, total)

        stem = self.card.name + f".{number}" * (number > 1)
        model, history = self._train_member(stem, sample_window, held_out.sample_window, report_progress)
        tuning = dataset.count_matches([model], fold.tuning, "Fitting the threshold", THRESHOLDS[0])
        card = model.card.model_copy(update={"threshold": tuning.find_best_threshold(self.config.threshold)})
        return EnsembleMember(replace(model, card=card), history, tuning)

    def _train_member(
        self, stem: str, sampler: Sampler, held_out: Sampler | None, progress: Progress
    ) -> tuple[Model, History]:
        network, loss = self.network_config.build_network(self.config)
        hyperparameters, rng = (
            self.network_config.get_hyperparameters(held_out is not None, self.steps),
            np.random.default_rng(1),
        )
        if self.network_config.is_ultralytics:
            sampler, held_out = (
                build_square_sampler(sampler),
                build_square_sampler(held_out) if held_out else None,
            )
        windows = (
            [held_out(rng) for _ in range(_HELD_OUT_BATCHES * hyperparameters.batch_size)] if held_out else []
        )
        checkpoint = self.staged.with_name(f"{stem}.state")
        history = fit_network(
            network,
            sampler,
            loss,
            self.steps,
            checkpoint,
            progress,
            seconds=self.seconds,
            hyperparameters=hyperparameters,
            held_out=windows,
        )
        self.network_config.export_onnx(network, self.card, self.staged / f"{stem}.onnx")
        write_card(self.card, self.staged / f"{stem}.json")
        return load_model(stem, self.staged), history


def write_card(card: ModelCard, path: Path) -> None:
    path.write_text(card.model_dump_json(indent=1) + "\n", encoding="utf-8")
