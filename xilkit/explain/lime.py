"""LIME: hide random segments, and fit a linear model to what happens."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from xilkit._engine.classifier import batches
from xilkit._util.checks import whole_number
from xilkit.explain.base import explainer
from xilkit.explain.segments import segment
from xilkit.explain.trace import Trace

KERNEL_WIDTH = 0.25
MAX_CELLS = 10_000_000  # samples × segments


@explainer(name="LIME", no_gradient="it is a regression fitted to sampled predictions, and has no gradient")
def lime(trace: Trace[Tensor], segments: Any = "auto", samples: int = 500, hide: float = 0.0, seed: int = 0) -> Tensor:
    """LIME hides random pieces of an example, and works out from the model's answers how much each piece counts.

    A sample s says which segments are shown, and p(s) is the probability that the model then gives the class. LIME fits
    weights w that minimise Σ π(s) (p(s) − w·s − b)² + ‖w‖², where b is a constant, and π(s) falls as more is hidden.
    Each pixel gets the w of its segment: (N, 1, H, W). The `lime` package fits this regression.

    segments: "auto", "grid", "superpixels", "quickshift" or your own; see `segments.segment`. A table uses its columns.
    samples:  how many samples are drawn, from `seed`
    hide:     the value that hidden pixels get

    Source: Ribeiro, Singh and Guestrin (2016), local interpretable model-agnostic explanations. Lesson 02.
    """
    maps, segments = [], trace.model.kind.segments if isinstance(segments, str) and segments == "auto" else segments
    for image, y in zip(trace.x.detach(), trace.y, strict=True):
        segment_of = segment(image, segments)  # (H, W)
        shown = draw_samples(samples, int(segment_of.max()) + 1, seed)
        different, places = np.unique(np.packbits(shown, axis=1), axis=0, return_inverse=True)  # run each only once
        p = []
        for rows in batches(image[None], len(different)):
            visible = torch.from_numpy(np.unpackbits(different[rows], axis=1)).to(image)  # (n, segments)
            visible = visible.index_select(1, segment_of.flatten()).view(-1, 1, *segment_of.shape)
            with torch.no_grad():
                p.append(trace.model(hide + visible * (image - hide)).float().softmax(dim=1)[:, y])
        weights = fit_surrogate(shown, torch.cat(p).cpu().double().numpy()[places.ravel()])
        maps.append(torch.tensor(weights).to(image)[segment_of])
    return torch.stack(maps)


def draw_samples(samples: int, segments: int, seed: int) -> np.ndarray:
    """(samples, segments): 1 where a segment is shown. The first sample is the whole image."""
    if whole_number("samples", samples, 2, 100_000) * segments > MAX_CELLS:
        raise ValueError(f"LIME has {samples:,} samples of {segments:,} segments. The limit is {MAX_CELLS:,} in all.")
    shown = np.random.RandomState(seed).randint(0, 2, (samples, segments))
    shown[0] = 1
    return shown


def fit_surrogate(shown: np.ndarray, p: np.ndarray) -> list[float]:
    """shown (samples, S), p (samples,) -> the S weights."""
    from lime.lime_base import LimeBase  # it loads scikit-learn, which takes a second
    from sklearn import config_context

    distance = 1 - np.sqrt(shown.mean(axis=1))  # the cosine distance from showing everything
    core = LimeBase(lambda distance: np.exp(-((distance / KERNEL_WIDTH) ** 2) / 2), random_state=0)
    change = (p - p[0])[:, None]  # the intercept absorbs p[0], and a constant model gets exact zeros
    with config_context(assume_finite=True, skip_parameter_validation=True):  # those checks take as long as the fit
        _, weights, *_ = core.explain_instance_with_data(shown, change, distance, 0, shown.shape[1], "none")
    return [weight for _, weight in sorted(weights)]
