"""Commands that run, train or evaluate a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import rail_gis
from rail_gis.cli.options import JsonOption, ModelsOption
from rail_gis.cli.output import run_command, truncate_lines

if TYPE_CHECKING:
    from rail_gis.training.evaluation.pipeline import Evaluation
    from rail_gis.training.pipeline import TrainingResult

_MAX_SKIPPED_LINES = 5
ModelArgument = Annotated[str, typer.Argument(help="tracks, structures, components, fasteners or marks.")]


def detect_objects(
    model: ModelArgument,
    images: Annotated[Path, typer.Argument(help="An image, or a directory of images.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The COCO file to write.")],
    models: ModelsOption = None,
    metres_per_px: Annotated[
        float | None, typer.Option(min=1e-5, help="The images' scale. Default: search at several sizes.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run one model on images without poses and write a COCO file."""
    run_command(
        lambda progress: rail_gis.detect(
            model, images, output, models=models, metres_per_px=metres_per_px, progress=progress
        ),
        lambda result: "\n".join(
            [f"{result.detections} detections in {result.images} images written to {result.output}"]
            + [f"Skipped {name}: {reason}" for name, reason in result.skipped.items()]
        ),
        as_json,
    )


def train_model(
    model: ModelArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The directory of models.")],
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="SET", help="A set from `labels`, or a YOLO, COCO or VOC export. Repeatable."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="OLD=NEW", help="Rename a set's class, as in mast=pole."),
    ] = None,
    metres_per_px: Annotated[
        float | None, typer.Option(min=1e-5, help="The images' scale. Default: from the set or the tags.")
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(min=0.01, help="How long to train. Default: 10 to fine-tune, 60 from scratch."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="The maximum number of steps.")] = None,
    batch: Annotated[
        int | None, typer.Option(min=2, help="Images per step. On a GPU, use 48 or more.")
    ] = None,
    folds: Annotated[int, typer.Option(min=1, max=9, help="The number of folds of a k-fold ensemble.")] = 1,
    start: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Weights to fine-tune. Default: those in use.")
    ] = None,
    network: Annotated[
        str | None,
        typer.Option(help="Train yolo11, rtdetr or dlip from scratch. The bundled one is centre-point."),
    ] = None,
    always_adopt: Annotated[
        bool, typer.Option("--always-adopt", help="Put the new model into DIR even if it is worse.")
    ] = False,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PART",
            help="Omit from DLIP: rrc, lam, spam, cam, pan, decoupled, simota, focal or eiou.",
        ),
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The public data sets.")] = None,
    fonts: Annotated[Path | None, typer.Option(metavar="DIR", help="Typefaces for rolling marks.")] = None,
    without_season: Annotated[str, typer.Option(help="A season to exclude from the aerial renders.")] = "",
    as_json: JsonOption = False,
) -> None:
    """Train a model on your labels, and adopt it unless it is worse. A stopped training resumes."""
    run_command(
        lambda progress: rail_gis.train(
            model,
            output,
            labels=labels or (),
            classes=dict(map(_parse_class_mapping, classes or ())),
            metres_per_px=metres_per_px,
            minutes=minutes,
            steps=steps,
            batch=batch,
            folds=folds,
            start=start,
            network=network,
            without=without or (),
            always_adopt=always_adopt,
            data=data,
            fonts=fonts,
            without_season=without_season,
            progress=progress,
        ),
        _format_training,
        as_json,
    )


def evaluate_detection(
    what: Annotated[str, typer.Argument(help="`flight` for both stages on posed photos, or a model's name.")],
    images: Annotated[Path, typer.Argument(help="The directory of images.")],
    labels: Annotated[
        Path, typer.Argument(help="A COCO file; for one model, also a directory of YOLO files.")
    ],
    models: ModelsOption = None,
    ablation: Annotated[bool, typer.Option("--ablation", help="Score each of the paper's methods.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Score detection per class against labels: AP50, precision, recall and F1."""
    run_command(
        lambda progress: (
            rail_gis.evaluate_flight(images, labels, models=models, ablation=ablation, progress=progress)
            if what == "flight"
            else rail_gis.evaluate_model(what, images, labels, models=models, progress=progress)
        ),
        _format_evaluation,
        as_json,
    )


def _parse_class_mapping(text: str) -> tuple[str, str]:
    dataset_class, _, model_class = text.rpartition("=")
    if not (dataset_class and model_class):
        raise rail_gis.InputError(f"--class {text}: write it as OLD=NEW, such as mast=pole.")
    return dataset_class, model_class


def _format_training(result: TrainingResult) -> str:
    def format_row(name: str, labels: object, *values: float | None) -> str:
        return f"  {name:<26}{labels:>9}" + "".join(
            f"{'-' if value is None else f'{value:.3f}':>8}" for value in values
        )

    lines = [f"On {result.scored_on}:", f"  {'':<26}{'labels':>9}{'before':>8}{'after':>8}"]
    lines += [format_row(f"F1 {name}", *values.values()) for name, values in result.classes.items()]
    lines += [
        format_row(name, "", (result.scores_before or {}).get(name), score)
        for name, score in result.scores.items()
    ]
    skipped = [f"Skipped {name}: {reason}." for name, reason in result.skipped.items()]
    lines += [*truncate_lines(skipped, _MAX_SKIPPED_LINES), *result.notes, result.verdict]
    if not result.adopted:
        lines.append("The directory of models is unchanged. More labels or more --minutes may help.")
    lines.append(f"Weights: {result.weights} ({result.steps} steps, threshold {result.threshold})")
    return "\n".join([*lines, f"Curves: {result.curves}"])


def _format_evaluation(result: Evaluation) -> str:
    lines = []
    for method in result.methods:
        lines.append(f"{method.name}: {result.images} images, {method.seconds_per_image:.3f} s each")
        lines.append(f"  {'':<26}{'labels':>7}{'AP50':>7}{'P':>7}{'R':>7}{'F1':>7}")
        for name, score in method.classes.items():
            values = (score.ap50, score.precision, score.recall, score.f1)
            lines.append(f"  {name:<26}{score.labels:>7}" + "".join(f"{value:>7.3f}" for value in values))
    if result.track_limits:
        lines.append(f"Fitted track_limits for the structures' card: {list(result.track_limits)}")
    return "\n".join(lines)
