"""Selection of the architecture, the initial weights and the hyperparameters."""

import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rail_gis.errors import InputError, ModelError
from rail_gis.io.config import read_json
from rail_gis.training.loop import Hyperparameters, Loss
from rail_gis.training.model_configs import CENTRE_POINT, DLIP_PARTS, NETWORKS, ModelConfig
from rail_gis.training.networks import ultralytics_adapter
from rail_gis.training.networks.center_point import StandardizingNetwork
from rail_gis.training.networks.center_point_loss import compute_box_loss, compute_mask_loss
from rail_gis.training.networks.dlip import Dlip
from rail_gis.training.networks.dlip_loss import compute_dlip_loss
from rail_gis.training.networks.onnx_io import load_weights, save_weights, update_onnx_weights
from rail_gis.training.networks.ultralytics_adapter import UltralyticsNetwork
from rail_gis.vision.model import Model, load_model
from rail_gis.vision.model_card import ModelCard
from rail_gis.vision.ultralytics_adapter import convert_checkpoint

_FINE_TUNING = Hyperparameters(learning_rate=3e-4, freeze_batch_norm=True)
_FULL_RATE_STEPS = 3000
_ULTRALYTICS_HYPERPARAMETERS = {
    "yolo": Hyperparameters(2e-3, 4, allow_mixed_precision=False),
    "rtdetr": Hyperparameters(2e-4, 2, allow_mixed_precision=False),
}


@dataclass(frozen=True)
class NetworkConfig:
    network: str
    without: list[str]
    start: Path | None
    batch: int | None = None

    @property
    def kind(self) -> str:
        """The value of `network` in the model card."""
        return NETWORKS[self.network]

    @property
    def is_ultralytics(self) -> bool:
        return self.kind in _ULTRALYTICS_HYPERPARAMETERS

    def get_hyperparameters(self, on_labels: bool, steps: int | None) -> Hyperparameters:
        defaults = self._get_default_hyperparameters(on_labels, steps)
        return replace(defaults, batch_size=self.batch or defaults.batch_size)

    def _get_default_hyperparameters(self, on_labels: bool, steps: int | None) -> Hyperparameters:
        if self.is_ultralytics or not self.start:
            return _ULTRALYTICS_HYPERPARAMETERS.get(self.kind, Hyperparameters())
        # A short training cannot recover from the full learning rate.
        return (
            _FINE_TUNING
            if on_labels
            else Hyperparameters(
                Hyperparameters.learning_rate * min(1, (steps or _FULL_RATE_STEPS) / _FULL_RATE_STEPS)
            )
        )

    def get_card_fields(self) -> dict[str, object]:
        side_px = ultralytics_adapter.SIDE_PX
        if self.is_ultralytics:
            return {"network": self.kind, "tile_px": side_px, "overlap_px": side_px * 7 // 16}
        return {"dlip_without": self.without if self.network == "dlip" else None}

    def build_network(self, config: ModelConfig) -> tuple[StandardizingNetwork, Loss]:
        """Return the network with its initial weights, and its loss function."""
        if self.is_ultralytics:
            adapter = UltralyticsNetwork(self.kind, config.outputs, self.start)
            return adapter, adapter.compute_loss
        if self.network == "dlip":
            dlip = Dlip(len(config.outputs), self.without)
            if self.start:
                load_weights(dlip, self.start)
            return dlip, partial(compute_dlip_loss, without=self.without)
        network = config.build_network()
        if self.start:
            load_weights(network, self.start)
        else:
            network.load_pretrained_backbone()
        return network, compute_mask_loss if config.is_mask else compute_box_loss

    def export_onnx(self, network: StandardizingNetwork, card: ModelCard, weights: Path) -> None:
        """Write `weights` as ONNX. An Ultralytics network also gets a `.pt` file, for further training."""
        if isinstance(network, UltralyticsNetwork):
            network.save_checkpoint(weights.with_suffix(".pt"))
            shutil.move(convert_checkpoint(weights.with_suffix(".pt"), card), weights)
        elif self.start and self.network == CENTRE_POINT:
            update_onnx_weights(network, self.start, weights)
        else:
            save_weights(network, weights)


def select_network(
    name: str,
    config: ModelConfig,
    network: str | None,
    without: Collection[str],
    start: Path | None,
    baseline: Model | None,
    batch: int | None,
) -> NetworkConfig:
    """Resolve the options of `train`. Without `network` and `start`, training continues from `baseline`."""
    without = sorted({component.lower() for component in without})
    if start and not start.is_file():
        raise InputError(f"{start}: there is no such file. Give the weights, such as {name}.onnx.")
    if network is None:
        start = start or (baseline.weights if baseline else None)
        network, disabled = _read_network_type(start)
        without = without or disabled
    elif network.lower() == CENTRE_POINT and baseline:
        start = start or load_model(name).weights
    network = network.lower()
    _validate_network(name, config, network, without)
    if start and NETWORKS[network] in _ULTRALYTICS_HYPERPARAMETERS:
        start = start.with_suffix(".pt")
        if not start.is_file():
            raise InputError(
                f"{start}: {network} is fine-tuned from a .pt file, which is missing. "
                "Add it, or choose a --network to train."
            )
    return NetworkConfig(network, without, start, batch)


def read_start_card(start: Path | None) -> ModelCard | None:
    if not (start and (path := start.with_suffix(".json")).exists()):
        return None
    card = read_json(path, ModelCard, "a model card")
    # Migration: older cards have no `dlip_without`, and record a DLIP network only in their last command.
    command = card.command.rpartition("&&")[2]
    if "dlip_without" not in card.model_fields_set and "--network dlip" in command:
        card.dlip_without = re.findall(r"--without (\w+)", command)
    return card


def _read_network_type(weights: Path | None) -> tuple[str, list[str]]:
    """Return the `--network` and `--without` values of `weights`, from their model card."""
    card = read_start_card(weights)
    if card is None:
        if weights and weights.suffix == ".pt":
            raise ModelError(f"{weights}: it has no model card. Add --network yolo11 or --network rtdetr.")
        return CENTRE_POINT, []
    if card.dlip_without is not None:
        return "dlip", card.dlip_without
    return next(network for network, kind in NETWORKS.items() if kind == card.network), []


def _validate_network(name: str, config: ModelConfig, network: str, without: Collection[str]) -> None:
    if network not in NETWORKS:
        raise InputError(f"There is no network named {network!r}. Choose one of: {', '.join(NETWORKS)}.")
    if network != CENTRE_POINT and config.is_mask:
        raise InputError(f"{network} predicts boxes, and `{name}` is a mask. Omit --network.")
    if without and network != "dlip":
        raise InputError("--without switches off parts of DLIP. Add --network dlip.")
    if unknown := sorted(set(without) - set(DLIP_PARTS)):
        raise InputError(f"DLIP has no part named {unknown[0]!r}. Choose from: {', '.join(DLIP_PARTS)}.")
