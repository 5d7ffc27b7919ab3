"""LIME: hide random segments, and fit a linear model to what happens."""

from functools import lru_cache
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
RIDGE = 1.0


@explainer(name="LIME", no_gradient="it is a regression fitted to sampled predictions, and has no gradient")
def lime(trace: Trace[Tensor], segments: Any = "auto", samples: int = 500, hide: float = 0.0, seed: int = 0) -> Tensor:
    """w = argmin Σ π(s) (p_y(s) − w·s − b)² + ‖w‖². Each pixel gets its segment's w: (N, 1, H, W).

    A sample s says which segments are shown, p_y(s) is the model's probability for that image, and the proximity
    π(s) falls as more is hidden.

    segments: "auto", "grid", "superpixels", "quickshift" or your own; see `segments.segment`
    samples:  how many are drawn, from `seed`
    hide:     the value that hidden pixels get

    Source: Ribeiro, Singh and Guestrin (2016). Lesson 02.
    """
    samples = whole_number("samples", samples, 2, 100_000)
    maps = []
    for image, y in zip(trace.x.detach(), trace.y, strict=True):
        segment_of = segment(image, segments)  # (H, W)
        shown, regression = _ridge_regression(int(segment_of.max()) + 1, samples, seed)
        shown, places = shown.to(image.device).unique(dim=0, return_inverse=True)  # with few segments, samples repeat
        probabilities = []
        with torch.no_grad():
            for rows in batches(image.expand(len(shown), -1, -1, -1)):
                visible = shown[rows].index_select(1, segment_of.flatten()).view(-1, 1, *segment_of.shape)
                probabilities.append(trace.model(hide + visible * (image - hide)).softmax(dim=1)[:, y])
        p = torch.cat(probabilities)[places].cpu().double()
        weights = regression @ (p - p[0])  # the intercept absorbs p[0], and a constant model gets exact zeros
        maps.append(weights.to(image.dtype).to(image.device)[segment_of])
    return torch.stack(maps)


@lru_cache(maxsize=16)
def _ridge_regression(segments: int, samples: int, seed: int) -> tuple[Tensor, Tensor]:
    """Which segments each sample shows (samples, S), and the matrix (S, samples) from probabilities to weights.

    Neither depends on the image, so the ridge regression is solved once for all of them.
    """
    if segments > 4096:
        raise ValueError(f"LIME takes at most 4,096 segments, but the image has {segments:,}.")
    shown = torch.from_numpy(np.random.RandomState(seed).randint(0, 2, (samples, segments))).double()
    shown[0] = 1
    distance = 1 - shown.mean(dim=1).sqrt()  # the cosine distance from showing everything
    proximity = torch.exp(-((distance / KERNEL_WIDTH) ** 2) / 2)
    centred = shown - proximity @ shown / proximity.sum()
    weighted = centred.T * proximity
    return shown.float(), torch.linalg.solve(weighted @ centred + RIDGE * torch.eye(segments), weighted)
