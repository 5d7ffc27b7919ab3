"""A run in progress as plain arrays, which can be stored without pickling."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Checkpoint = dict[str, np.ndarray]


def save(model: nn.Module, optimizer: torch.optim.Optimizer, state: list[Tensor], progress: Any) -> Checkpoint:
    """`state` is what else changes in training, and `progress` is anything that JSON can hold."""
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    tensors |= {f"objective/{number}": tensor for number, tensor in enumerate(state)}
    for number, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"adam/{number}/{name}": tensor for name, tensor in moments.items()}
    arrays = {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
    return arrays | {"progress": np.frombuffer(json.dumps(progress).encode(), np.uint8)}


def restore(checkpoint: Checkpoint, model: nn.Module, optimizer: torch.optim.Optimizer, state: list[Tensor]) -> Any:
    """Returns the progress."""

    def part(prefix: str) -> dict[str, Tensor]:
        found = {name: array for name, array in checkpoint.items() if name.startswith(prefix)}
        return {name.removeprefix(prefix): torch.tensor(array) for name, array in found.items()}

    model.load_state_dict(part("model/"))
    for tensor, saved in zip(state, part("objective/").values(), strict=True):
        tensor.copy_(saved)
    stepped = {int(name.split("/")[0]) for name in part("adam/")}
    moments = {number: part(f"adam/{number}/") for number in stepped}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return json.loads(checkpoint["progress"].tobytes())
