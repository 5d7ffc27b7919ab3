"""Scores are plain functions. The Lab calls them on a few examples at a time, and answers clicks in between."""

from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor

from xilkit._engine.classifier import placed
from xilkit.documents import Inputs
from xilkit.kinds import kind_of
from xilkit.metrics.predictions import logits_of
from xilkit.metrics.scores import Measure, Scores

T = TypeVar("T")
Work = Generator[None, None, T]  # it pauses at each yield, and returns a T


def in_slices(function: Callable[[Any], Tensor], x: Inputs, size: int | None = None) -> Work[Tensor]:
    parts, size = [], size or kind_of(x).at_once(x)
    for start in range(0, len(x), size):
        parts.append(function(x[start : start + size]))
        yield
    return torch.cat(parts)


def measured(measure: Measure, model: Any) -> Work[Scores]:
    logits = []
    for x in measure.inputs:
        model = placed(model, x)
        logits.append((yield from in_slices(partial(logits_of, model), x)))
    return measure.scores(*logits)
