"""Training a model and comparing it with the current one, on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rail_gis.progress import Progress
from rail_gis.training.data.sample import Sample
from rail_gis.training.evaluation.threshold_tuning import MatchCounts, count_matches
from rail_gis.training.finetuning.prepared_dataset import PreparedDataset
from rail_gis.training.model_configs import ModelConfig
from rail_gis.training.plots import draw_curves
from rail_gis.training.trainer import EnsembleMember, Trainer, write_card
from rail_gis.vision.model import Model
from rail_gis.vision.model_card import ModelCard

_RENDER_COUNT, _FINE_TUNING_RENDER_COUNT = 600, 100
_MIN_RETAINED_F1 = 2 / 3  # fraction of the baseline's F1, on classes that the datasets do not label
_MIN_LABEL_COUNT = 30


@dataclass(frozen=True)
class ModelComparison:
    card: ModelCard
    scores_before: dict[str, float] | None
    classes: dict[str, dict[str, float | None]]
    steps: int
    rejection_reason: str  # empty unless the new model is worse
    notes: list[str] = field(default_factory=list)

    def describe_result(self, adopted: bool) -> str:
        if self.rejection_reason:
            return f"{'Adopted as asked, although' if adopted else 'Not adopted:'} {self.rejection_reason}."
        if self.scores_before is None:
            return "Adopted: the directory had no such model."
        return f"Adopted: F1 went from {self.scores_before['f1']:.3f} to {self.card.scores['f1']:.3f}."


def compare_on_renders(
    trainer: Trainer, baseline: Sequence[Model], count: int | None, progress: Progress
) -> ModelComparison:
    """Train on renders, and compare with `baseline` on `count` held-out renders."""
    renders = _render_held_out(trainer, count or _RENDER_COUNT, progress)
    member = trainer.train_on_renders(renders, progress)
    before, after = (
        _count_sample_matches(renders, models, trainer.config) if models else None
        for models in (baseline, [member.model])
    )
    assert after
    scored_on = f"{len(renders)} simulated images with {trainer.config.held_out} left out of training"
    return _finalize_comparison(trainer, [member], [after], before, after, scored_on)


def compare_on_labels(
    trainer: Trainer,
    dataset: PreparedDataset,
    baseline: Sequence[Model],
    tracks: Sequence[Model],
    count: int | None,
) -> ModelComparison:
    """Fine-tune on `dataset`, and compare with `baseline` on its scoring images and on `count` renders."""
    config = trainer.config
    # The baseline is scored first, so that a damaged image fails before training starts.
    before = dataset.count_matches(baseline, dataset.scored, "Scoring the model in use") if baseline else None
    members = trainer.train_on_labels(dataset, baseline)
    models = [member.model for member in members]
    if trainer.card.name == "structures":
        limits = dataset.fit_track_limits(models[0], tracks[0])
        for model in models:
            model.card.track_limits = limits
    after = dataset.count_matches(models, dataset.scored, "Scoring the new model")

    # Renders cover the classes that are rare or absent in the datasets.
    renders = (
        []
        if config.is_mask
        else _render_held_out(trainer, count or _FINE_TUNING_RENDER_COUNT, dataset.progress)
    )
    tuning_counts = [
        MatchCounts.concatenate_counts(
            [member.tuning, *(count_matches([member.model], sample, config) for sample in renders)]
        )
        for member in members
    ]
    scored_on = f"{len(dataset.scored)} labelled images that were left out of training and fitting"
    result = _finalize_comparison(trainer, members, tuning_counts, before, after, scored_on)
    notes = _build_notes(dataset, after)
    if baseline and renders and dataset.unlabelled_outputs.any():
        baseline_counts, new_counts = (
            _count_sample_matches(renders, each, config) for each in (baseline, models)
        )
        if baseline_counts.labels[dataset.unlabelled_outputs].sum() >= _MIN_LABEL_COUNT:
            f1_before, f1 = (
                each.compute_scores(classes=dataset.unlabelled_outputs)["f1"]
                for each in (baseline_counts, new_counts)
            )
            change = f"on renders, F1 of the classes that the sets lack went from {f1_before:.3f} to {f1:.3f}"
            notes.append(f"O{change[1:]}.")
            if f1 < _MIN_RETAINED_F1 * f1_before:
                result = replace(result, rejection_reason=result.rejection_reason or change)
    return replace(result, notes=notes)


def _render_held_out(trainer: Trainer, count: int, progress: Progress) -> list[Sample]:
    renders = []
    for index in range(count):
        renders.append(trainer.source.sample_held_out(np.random.default_rng([1, index])))
        progress("Rendering test images", index + 1, count)
    return renders


def _count_sample_matches(
    samples: Sequence[Sample], models: Sequence[Model], config: ModelConfig
) -> MatchCounts:
    return MatchCounts.concatenate_counts([count_matches(models, sample, config) for sample in samples])


def _finalize_comparison(
    trainer: Trainer,
    members: list[EnsembleMember],
    tuning_counts: list[MatchCounts],
    before: MatchCounts | None,
    after: MatchCounts,
    scored_on: str,
) -> ModelComparison:
    """Write the model cards and the curves, and decide whether the new model is worse."""
    config = trainer.config
    for member, counts in zip(members, tuning_counts, strict=True):
        card = member.model.card
        card.scores, card.scored_on = _compute_card_scores(after, config), scored_on
        card.confusion = {} if config.is_mask else counts.build_confusion(card.threshold)
        write_card(card, member.model.weights.with_suffix(".json"))
    draw_curves(trainer.staged / f"{trainer.card.name}.curves.png", members, before, after)
    classes = {
        name: {
            "labels": int(after.labels[class_id]),
            "f1_before": before.compute_scores(classes=class_id)["f1"] if before else None,
            "f1": after.compute_scores(classes=class_id)["f1"],
        }
        for class_id, name in enumerate(after.names)
        if after.labels[class_id]
    }
    rejection_reason, f1 = "", after.compute_scores()["f1"]
    if before and f1 < before.compute_scores()["f1"]:
        rejection_reason = f"F1 on held-out images fell from {before.compute_scores()['f1']:.3f} to {f1:.3f}"
    elif before and f1 == 0:
        rejection_reason = "it detects nothing in the held-out images"
    steps = sum(member.history[-1][0] for member in members if member.history)
    return ModelComparison(
        members[0].model.card,
        _compute_card_scores(before, config) if before else None,
        classes,
        steps,
        rejection_reason,
    )


def _compute_card_scores(counts: MatchCounts, config: ModelConfig) -> dict[str, float]:
    scores = counts.compute_scores()
    return scores | {"iou": round(scores["f1"] / (2 - scores["f1"]), 3)} if config.is_mask else scores


def _build_notes(dataset: PreparedDataset, after: MatchCounts) -> list[str]:
    notes, side_px = [], dataset.plain_image_px
    if side_px:
        notes.append(
            f"Images of unknown scale were resized to {side_px} px for both models, which gives their "
            "objects the size that the network was trained on."
        )
    if after.labels.sum() < _MIN_LABEL_COUNT:
        notes.append(f"Only {after.labels.sum()} labels were held out, so the comparison is rough.")
    return notes
