"""One record for each kind of task: small images, photographs and text. `task.defaults` is the task's own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from xilkit.documents import Documents, Inputs

SMALL_SIDE = 64  # pixels; larger images are treated as photographs


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """What xilkit does with one kind of task unless it is told otherwise. Explainers are named as in `xk.explain`."""

    kind: str
    reads: str = "images"  # or "text"
    noun: str = "image"

    # Select
    uncertain_among: int | None = None  # how many random examples `uncertain` ranks; None for all
    cluster_explainer: str
    cluster_among: int = 500
    cluster_by: str  # what is compared, and how: see select.py
    clustering: str = "complete linkage"

    # Explain
    explainers: tuple[str, ...]  # those that are scored; the first is the loop's
    explained: int  # the number of examples whose maps are scored
    explained_at_once: int = 5  # between two answers of the Lab to a click
    segments: str = "grid"  # for LIME

    # Revise
    presets: Mapping[str, Mapping[str, Any]]  # the arguments of each `xk.Preset`
    curve_examples: int  # validation examples behind the training curve, at most
    # Where the model has yet to learn anything but the shortcut, equal gradients end in a stalemate.
    transplant_balance: float = 4.0

    # Figures and the Lab
    inches: float = 1.0  # of one picture
    lab_model: str  # in `xk.models`; it is trained first, if the learner brings none
    lab_explainer: str  # shown first
    lab_explainers: tuple[str, ...] = ("lime", "influence", "contextual_decomposition")  # offered, but not scored
    lab_strategies: tuple[str, ...] = ("Transplant", "RRR", "RRR-G", "RBR", "CDEP", "HINT", "CE", "Energy")
    lab_steps: int
    lab_tested: int  # test examples that are scored, at most

    @property
    def is_text(self) -> bool:
        return self.reads == "text"


_PAPER = {"learning_rate": 1e-3, "steps": None, "epochs": 50, "decay": False, "annotated": 0, "published": True}

SMALL_IMAGES = Defaults(
    kind="small",
    cluster_explainer="input_gradient",
    cluster_by="places",
    clustering="spectral",
    explainers=("input_gradient", "gradcam", "lime"),
    explained=100,
    presets={"lesson": {}, "paper": _PAPER | {"batch_size": 256}},
    curve_examples=5000,
    transplant_balance=1.0,
    lab_model="lesson_cnn",
    lab_explainer="input_gradient",
    lab_steps=500,
    lab_tested=10_000,
)

PHOTOGRAPHS = Defaults(
    kind="photo",
    uncertain_among=1000,
    cluster_explainer="gradcam",
    cluster_among=300,
    cluster_by="colours",
    explainers=("input_gradient", "gradcam"),  # LIME needs 500 passes, which take seconds for each photograph
    explained=24,
    segments="superpixels",
    presets={
        "lesson": {"learning_rate": 1e-3, "batch_size": 24, "steps": 100, "annotated": 4, "class_weights": True},
        "paper": _PAPER | {"batch_size": 16, "class_weights": True, "momentum": 0.9},
    },
    curve_examples=128,
    inches=1.6,
    lab_model="resnet18",
    lab_explainer="gradcam",
    lab_steps=100,
    lab_tested=300,
)

TEXT = Defaults(
    kind="text",
    reads="text",
    noun="document",
    cluster_explainer="contribution",
    cluster_by="words",
    explainers=("sentence_weights", "contribution"),
    explained=200,
    explained_at_once=25,
    presets={"lesson": {"learning_rate": 3e-3, "batch_size": 16, "steps": 300, "annotated": 2}},
    curve_examples=100,
    lab_model="ra_cnn",
    lab_explainer="sentence_weights",
    lab_explainers=(),
    lab_strategies=("Rationales", "Transplant", "CE"),
    lab_steps=150,  # a revision goes on from a trained model
    lab_tested=1000,
)


def defaults_for(x: Inputs) -> Defaults:
    """x: documents, or images (..., H, W)."""
    if isinstance(x, Documents):
        return TEXT
    return SMALL_IMAGES if max(x.shape[-2:]) <= SMALL_SIDE else PHOTOGRAPHS
