"""A run in progress as plain arrays, which can be stored without pickling."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor

Checkpoint = dict[str, np.ndarray]


def save(tensors: dict[str, Tensor], progress: Any) -> Checkpoint:
    """`tensors` are all that change in training, and `progress` is anything that JSON can hold."""
    arrays = {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
    return arrays | {"progress": np.frombuffer(json.dumps(progress).encode(), np.uint8)}


def restore(checkpoint: Checkpoint, tensors: dict[str, Tensor]) -> Any:
    """Fill the tensors, and return the progress. The optimiser may have no state yet for some weights."""
    for name, tensor in tensors.items():
        if name in checkpoint or not name.startswith("adam/"):
            tensor.copy_(torch.tensor(checkpoint[name]))
    return json.loads(checkpoint["progress"].tobytes())
