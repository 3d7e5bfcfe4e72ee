"""The figure of a training: losses, threshold curves, and F1 by class before and after."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rail_gis.training.evaluation.threshold_tuning import THRESHOLDS, MatchCounts
from rail_gis.training.trainer import EnsembleMember

_MAX_CLASS_COUNT = 12


def draw_curves(
    path: Path, members: Sequence[EnsembleMember], before: MatchCounts | None, after: MatchCounts
) -> None:
    figure = Figure((13, 4), layout="constrained")
    losses, thresholds, classes = figure.subplots(1, 3)
    for member in members:
        step, training, held_out = np.reshape(member.history, (-1, 3)).T
        losses.plot(step, training, "C0.-", label="training")
        if np.isfinite(held_out).any():
            losses.plot(step, held_out, "C1.-", label="validation")
        for colour, (key, label) in enumerate(
            {"precision": "precision", "recall": "recall", "f1": "F1"}.items()
        ):
            values = [member.tuning.compute_scores(threshold)[key] for threshold in THRESHOLDS]
            thresholds.plot(THRESHOLDS, values, f"C{colour}", label=label)
        thresholds.axvline(member.model.card.threshold, color="grey", linestyle=":", label="chosen")
    losses.set(title="Loss", xlabel="step", ylim=(0, None))
    thresholds.set(title="Threshold", xlabel="minimum score", ylim=(0, 1.02))
    _draw_class_scores(classes, before, after)
    for axes in (losses, thresholds, classes):
        handles, labels = axes.get_legend_handles_labels()
        legend = dict(zip(labels, handles, strict=True))
        axes.legend(
            legend.values(),
            legend.keys(),
            loc="upper center",
            bbox_to_anchor=(0.5, -0.15),
            ncols=4,
            frameon=False,
        )
    figure.savefig(path, dpi=100)


def _draw_class_scores(axes: Axes, before: MatchCounts | None, after: MatchCounts) -> None:
    class_ids = [
        class_id for class_id in np.argsort(-after.labels)[:_MAX_CLASS_COUNT] if after.labels[class_id]
    ]
    for shift, label, colour, counts in ((-0.2, "before", "silver", before), (0.2, "after", "C2", after)):
        if counts:
            f1 = [counts.compute_scores(classes=class_id)["f1"] for class_id in class_ids]
            bars = axes.barh(np.arange(len(class_ids)) + shift, f1, 0.4, color=colour, label=label)
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
    axes.set_yticks(
        range(len(class_ids)),
        [f"{after.names[class_id]} ({after.labels[class_id]})" for class_id in class_ids],
    )
    axes.set(
        title="Held-out images, by class (labels)",
        xlabel="F1",
        xlim=(0, 1.1),
        ylim=(len(class_ids) - 0.5, -0.5),
    )
