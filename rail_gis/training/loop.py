"""The training loop."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rail_gis.progress import Progress
from rail_gis.training.data.batch_loader import BatchLoader
from rail_gis.training.data.sample import Sample, Sampler
from rail_gis.training.networks.center_point import StandardizingNetwork

Loss = Callable[[Tensor, Sequence[Sample], int], Tensor]
History = list[tuple[int, float, float]]
"""Rows of step, mean training loss since the previous row, and validation loss."""

BATCH_SIZE = 12
_CHECKPOINT_STEPS, _CHECKPOINT_S = 200, 30
_WARM_UP_STEPS = 60
_HISTORY_LENGTH = 25  # rows


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float = 2e-3
    batch_size: int = BATCH_SIZE
    freeze_batch_norm: bool = False  # whether batch norms keep their statistics
    allow_mixed_precision: bool = True  # whether the network trains well in bfloat16


_DEFAULT_HYPERPARAMETERS = Hyperparameters()


def fit_network(
    network: StandardizingNetwork,
    sampler: Sampler,
    loss_function: Loss,
    steps: int | None,
    checkpoint: Path,
    progress: Progress,
    *,
    seconds: float | None = None,
    hyperparameters: Hyperparameters = _DEFAULT_HYPERPARAMETERS,
    held_out: Sequence[Sample] = (),
) -> History:
    """Train `network` in place, on CUDA if available, until the step or time budget is spent.

    Args:
        network: The network to train.
        sampler: Returns one training sample. All samples have the same size.
        loss_function: Takes the network's output, the samples and the stride.
        steps: The step budget, or None.
        checkpoint: The state file. Training resumes from it if it exists.
        progress: Called after each step.
        seconds: The time budget, summed over resumed calls, or None.
        hyperparameters: The learning rate, batch size and precision.
        held_out: Samples for the validation loss.
    """
    device = "cuda" if torch.cuda.is_available() else "cpu"
    has_bf16 = torch.cuda.is_bf16_supported() if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    _set_training(network, hyperparameters.freeze_batch_norm)
    optimiser = _build_optimiser(network)
    done, elapsed_s, history = 0, 0.0, History()
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location=device, weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        done, elapsed_s, history = state["done"], state.get("spent_s", 0.0), state.get("history", [])

    def get_budget_fraction() -> float:
        return max(done / (steps or math.inf), elapsed_s / (seconds or math.inf))

    def compute_loss(samples: Sequence[Sample]) -> Tensor:
        pixels = torch.from_numpy(np.stack([sample.pixels for sample in samples])).to(device)
        with torch.autocast(
            device, torch.bfloat16, enabled=has_bf16 and hyperparameters.allow_mixed_precision
        ):
            maps = network(pixels.permute(0, 3, 1, 2).float())
        return loss_function(maps, samples, network.stride)

    def compute_held_out_loss() -> float:
        _set_training(network, freeze_batch_norm=True)
        with torch.no_grad():
            loss = compute_loss(held_out).item() if held_out else math.nan
        _set_training(network, hyperparameters.freeze_batch_norm)
        return loss

    losses, saved_s, previous_time = [], elapsed_s, time.monotonic()
    for samples in BatchLoader(sampler, steps or 0, hyperparameters.batch_size).iter_batches(
        done, cores_are_free=device == "cuda"
    ):
        if (fraction := get_budget_fraction()) >= 1:
            break
        loss = compute_loss(samples)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        warm_up = max((done + 1) / _WARM_UP_STEPS, 5 * fraction)
        _apply_gradients(
            network, optimiser, hyperparameters.learning_rate * min(warm_up, 1, 0.01 + 1.6 * (1 - fraction))
        )
        losses.append(loss.item())
        now = time.monotonic()
        done, elapsed_s, previous_time = done + 1, elapsed_s + now - previous_time, now
        if get_budget_fraction() >= 1 or (
            len(losses) >= 5
            and int(get_budget_fraction() * _HISTORY_LENGTH) > int(fraction * _HISTORY_LENGTH)
        ):
            history.append((done, float(np.mean(losses)), compute_held_out_loss()))
            losses = []
        progress("Training", done, max(done, round(done / get_budget_fraction())))
        if done % _CHECKPOINT_STEPS == 0 or elapsed_s - saved_s > _CHECKPOINT_S or get_budget_fraction() >= 1:
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "done": done}
            torch.save(state | {"spent_s": elapsed_s, "history": history}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            saved_s = elapsed_s
    return history


def _set_training(network: nn.Module, freeze_batch_norm: bool) -> None:
    for module in network.train().modules():
        if isinstance(module, nn.BatchNorm2d):
            module.train(not freeze_batch_norm)


def _build_optimiser(network: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        [
            {"params": [value for value in network.parameters() if value.ndim > 1], "weight_decay": 0.03},
            {"params": [value for value in network.parameters() if value.ndim <= 1], "weight_decay": 0},
        ],
        betas=(0.9, 0.99),
        fused=True,
    )


def _apply_gradients(network: nn.Module, optimiser: torch.optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = rate
    # A step with a non-finite gradient would corrupt every weight.
    if torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True).isfinite():
        optimiser.step()
