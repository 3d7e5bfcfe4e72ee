"""The initial model card of a training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rail_gis.errors import ModelError
from rail_gis.training.model_configs import CENTRE_POINT, MODEL_CONFIGS
from rail_gis.training.network_selection import NetworkConfig, read_start_card
from rail_gis.training.synthetic.base import SampleSource
from rail_gis.vision.model_card import ModelCard

_BACKBONE = "Backbone: timm's MobileNetV4 Conv Small (ImageNet-1k, Apache-2.0)"


def build_initial_card(
    name: str,
    network_config: NetworkConfig,
    source: SampleSource,
    options: Mapping[str, object],
    labels: Sequence[Path],
    folds: int,
) -> ModelCard:
    """Build a card without scores. Cards are shared, so `command` has placeholders for local paths."""
    config, start_card, is_center_point = (
        MODEL_CONFIGS[name],
        read_start_card(network_config.start),
        network_config.network == CENTRE_POINT,
    )
    if (
        start_card
        and not network_config.is_ultralytics
        and start_card.outputs != config.outputs[: len(start_card.outputs)]
    ):
        raise ModelError(
            f"{network_config.start}: these weights have another model's classes. Give those of `{name}`."
        )
    arguments = [
        f"rail-gis train {name} -o MODELS",
        *["--labels SET"] * len(labels),
        *[f"--folds {folds}"] * (folds > 1),
        *[f"--network {network_config.network}"] * (not is_center_point),
        *(f"--without {component}" for component in network_config.without),
        *([f"--start MODELS/{network_config.start.name}"] if network_config.start else []),
        *(f"{option} {value}" for option, value in options.items() if value),
    ]
    command, credits = " ".join(arguments), [_BACKBONE] * is_center_point + source.credits
    credits += [f"The labelled set {path.resolve().name}" for path in labels]
    inherited = {}
    if start_card:  # fine-tuned weights inherit the credits of their initial weights
        command, credits = (
            " && ".join(filter(None, [start_card.command, command])),
            start_card.trained_on + credits,
        )
        inherited = start_card.model_dump(include={"track_limits", "licence"})
    return ModelCard.model_validate(
        {
            "name": name,
            "classes": source.classes,
            "landmarks": source.landmarks,
            "metres_per_px": source.metres_per_px,
            "plain_image_px": start_card.plain_image_px if start_card and labels else config.plain_image_px,
            "plain_levels": config.plain_levels,
            "threshold": config.threshold,
            "side_by_side": name == "marks",
            "trained_on": list(dict.fromkeys(credits)),
            "command": command,
            **inherited,
            **network_config.get_card_fields(),
        }
    )
