"""A row of the Lab's Compare panel, as plain data."""

import copy
import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from xilkit.obtain.feedback import KINDS, Correction

LARGE, FROZEN = 4096, "(frozen)"


@dataclass(eq=False)
class Row:
    """A model, how it was made, and its scores.

    kind:    "start", the model that the Lab began with; "run", trained with feedback; "control", without
    origin:  the fingerprint of the model that training began from
    planned: the steps that were asked for; `steps` is lower after Stop
    maps:    by explainer, float32 (n, 1, H, W) for the first test images
    preset, terms, strength, vary: what was chosen; `terms` are names from the Lab's menu
    recipe:  how a run without feedback would be trained the same way; empty for the preset "lesson"
    corrections: the feedback that it was trained on; None in a row from a file of version 1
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
    preset: str = "lesson"
    terms: list[str] = field(default_factory=list)
    strength: float | None = None
    vary: bool = False
    recipe: str = ""
    corrections: dict[int, Correction] | None = None

    @property
    def schedule(self) -> tuple[str, int, int, str]:
        """Equal for a run and its control."""
        return self.origin, self.steps, self.planned, self.recipe


def weights_of(model: nn.Module) -> dict[str, np.ndarray]:
    """Large frozen weights are the same in every row, so a fingerprint stands in for them."""
    tensors = model.state_dict().items()
    arrays = {name: (t.float() if t.dtype == torch.bfloat16 else t).detach().cpu().numpy() for name, t in tensors}
    large = (name for name, weight in model.named_parameters() if not weight.requires_grad and weight.numel() > LARGE)
    frozen = {name: arrays.pop(name) for name in large}
    if frozen:
        arrays[FROZEN] = np.frombuffer(fingerprint(frozen).encode(), np.uint8)
    return {name: array.copy() for name, array in arrays.items()}


def with_weights(model: nn.Module, weights: dict[str, np.ndarray]) -> nn.Module | None:
    """A copy of the model, or None if the weights are another network's."""
    own = weights_of(model)
    same_shapes = {name: array.shape for name, array in own.items()} == {n: a.shape for n, a in weights.items()}
    if not same_shapes or not np.array_equal(own.get(FROZEN, []), weights.get(FROZEN, [])):
        return None
    model = copy.deepcopy(model)
    model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()}, strict=False)
    return model


def fingerprint(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in arrays.items():
        digest.update(name.encode() + array.tobytes())
    return digest.hexdigest()[:16]


def feedback_fingerprint(feedback: Mapping[int, Correction]) -> str:
    arrays = {}
    for index, correction in sorted(feedback.items()):
        arrays[f"{index} {correction.label}"] = np.array(float(correction.certainty))
        masks = {kind: getattr(correction, kind) for kind in KINDS}
        arrays |= {f"{index} {kind}": mask.numpy() for kind, mask in masks.items() if mask is not None}
    return fingerprint(arrays)
