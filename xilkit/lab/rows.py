"""A row of the Lab's Compare panel, as plain data."""

import copy
import hashlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from xilkit.lab.entries import Entry
from xilkit.obtain.feedback import KINDS, Correction

LARGE, FROZEN = 4096, "(frozen)"
PREDICTIONS, IGNORED = "(predictions)", "(ignored)"


@dataclass(eq=False)
class Facts:
    """How a row's model was made.

    kind:    "start", the model that the Lab began with; "run", trained with feedback; "control", without
    origin:  the fingerprint of the model that training began from
    data:    that of the data and the network that it was trained with; empty if the Lab did not train it
    planned: the steps that were asked for; `steps` is lower after Stop
    preset, terms, strength, vary, spread: what was chosen; `terms` are names from the Lab's menu
    recipe:  the plan's `optimiser`, under the name that files give it
    classes: the names of its outputs; empty in a file that did not store them
    """

    kind: Literal["start", "run", "control"]
    name: str
    origin: str
    start: str = "model"
    settings: str = ""
    strategy: str = "none"
    feedback: str = "no feedback"
    taught: str = ""  # the fingerprint of the feedback
    steps: int = 0
    planned: int = 0
    seconds: float = 0.0
    status: str = "finished"
    message: str = ""
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    records: list[dict[str, float]] = field(default_factory=list)
    preset: str = "lesson"
    terms: list[str] = field(default_factory=list)
    strength: float | None = None
    vary: bool = False
    recipe: str = ""
    data: str = ""
    classes: list[str] = field(default_factory=list)
    spread: bool = False

    @property
    def number(self) -> int:
        """Of a run, as in "2. RRR"; 0 for any other row."""
        return int(number) if (number := self.name.partition(".")[0]).isdecimal() else 0

    @property
    def schedule(self) -> tuple[str, str, int, int, str]:
        """Equal for a run and its control."""
        return self.origin, self.data, self.steps, self.planned, self.recipe


@dataclass(frozen=True, eq=False)
class Figures:
    """Scores that an earlier xilkit stored. They are shown only for a row whose model cannot be run."""

    basis: str
    scores: dict[str, float]


@dataclass(eq=False)
class Row(Facts):
    """figures: under PREDICTIONS, and under each explainer's name. Under IGNORED, the names in `Feedback.ignored`.
    entries: the feedback that it was trained on; None in a row from a file of version 1
    """

    weights: dict[str, np.ndarray] = field(default_factory=dict)
    figures: dict[str, Figures] = field(default_factory=dict)
    entries: list[Entry] | None = None

    @property
    def old_scores(self) -> dict[str, float]:
        """What the file says of it, for a Lab that cannot run its model."""
        last = {name: value for record in self.records[-1:] for name, value in record.items() if name == "val_accuracy"}
        stored = (each.scores for name, each in self.figures.items() if name != IGNORED)
        return last | {name: value for scores in stored for name, value in scores.items()}

    @property
    def ignored(self) -> frozenset[str]:
        return frozenset(self.figures[IGNORED].scores if IGNORED in self.figures else ())


def facts_of(row: Facts) -> dict[str, Any]:
    return {each.name: getattr(row, each.name) for each in fields(Facts)}


def weights_of(model: nn.Module) -> dict[str, np.ndarray]:
    """Large frozen weights are the same in every row, so a fingerprint stands in for them."""
    tensors = model.state_dict().items()
    arrays = {name: (t.float() if t.dtype == torch.bfloat16 else t).detach().cpu().numpy() for name, t in tensors}
    large = (name for name, weight in model.named_parameters() if not weight.requires_grad and weight.numel() > LARGE)
    frozen = {name: arrays.pop(name) for name in large}
    if frozen:
        arrays[FROZEN] = np.frombuffer(fingerprint(frozen).encode(), np.uint8)
    return {name: array.copy() for name, array in arrays.items()}


def same_network(first: dict[str, np.ndarray], second: dict[str, np.ndarray]) -> bool:
    shapes, others = ({name: array.shape for name, array in weights.items()} for weights in (first, second))
    return shapes == others and np.array_equal(first.get(FROZEN, []), second.get(FROZEN, []))


def with_weights(model: nn.Module, weights: dict[str, np.ndarray]) -> nn.Module:
    """A copy of the model."""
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
    return fingerprint(arrays | {name: np.array(0) for name in sorted(getattr(feedback, "ignored", ()))})
