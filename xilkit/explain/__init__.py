"""Explain: why did the model answer as it did? Each explainer is `(model, x, y=None) -> (N, 1, H, W)`."""

from xilkit._engine.layer_walk import contextual_decomposition
from xilkit.explain.base import Explainer, explainer
from xilkit.explain.captum_adapter import from_captum
from xilkit.explain.gradcam import gradcam
from xilkit.explain.input_gradient import influence, input_gradient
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
