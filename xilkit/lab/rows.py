"""A row of the Lab's Compare panel, as plain data."""

import hashlib
import uuid
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn


@dataclass(eq=False)
class Row:
    """A model, how it was made, and its scores.

    kind:    "start", the model that the Lab began with; "run", trained with feedback; "control", without
    origin:  the fingerprint of the model that training began from
    planned: the steps that were asked for; `steps` is lower after Stop
    maps:    by explainer, float32 (n, 1, H, W) for the first test images
    """

    kind: str
    name: str
    origin: str
    start: str = "model"
    settings: str = ""
    strategy: str = "none"
    feedback: str = "no feedback"
    round: int = 0
    taught: str = ""  # the fingerprint of the feedback
    steps: int = 0
    planned: int = 0
    seconds: float = 0.0
    status: str = "finished"
    message: str = ""
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    records: list[dict[str, float]] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    maps: dict[str, np.ndarray] = field(default_factory=dict)
    weights: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def schedule(self) -> tuple[str, int, int]:
        """Equal for a run and its control."""
        return self.origin, self.steps, self.planned


def weights_of(model: nn.Module) -> dict[str, np.ndarray]:
    tensors = model.state_dict().items()
    return {name: (t.float() if t.dtype == torch.bfloat16 else t).detach().cpu().numpy().copy() for name, t in tensors}


def fingerprint(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in arrays.items():
        digest.update(name.encode() + array.tobytes())
    return digest.hexdigest()[:16]
