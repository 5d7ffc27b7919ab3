"""Explain: why did the model answer as it did? Each explainer is `(model, x, y=None) -> (N, 1, H, W)`."""

from xilkit.explain.base import Explainer, explainer
from xilkit.explain.captum_adapter import from_captum
from xilkit.explain.decomposition import contextual_decomposition
from xilkit.explain.gradcam import gradcam
from xilkit.explain.influence import influence
from xilkit.explain.input_gradient import input_gradient
from xilkit.explain.lime import lime
from xilkit.explain.sentences import contribution, sentence_weights, top_sentences
from xilkit.explain.trace import Trace

__all__ = [
    "Explainer",
    "Trace",
    "contextual_decomposition",
    "contribution",
    "explainer",
    "from_captum",
    "gradcam",
    "influence",
    "input_gradient",
    "lime",
    "sentence_weights",
    "top_sentences",
]


def named(*names: str) -> list[Explainer]:
    """The explainers above by their names in Python, as defaults.py lists them."""
    return [globals()[name] for name in names]
