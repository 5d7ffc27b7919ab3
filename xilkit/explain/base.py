"""An explainer is a function from a Trace to maps. The same function serves training, display and wr."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._engine.classifier import Classifier, batches, evaluating, fitting_threads
from xilkit._util.arrays import as_numpy
from xilkit._util.checks import one_of
from xilkit._util.lazy_images import LazyImages
from xilkit.documents import Documents
from xilkit.explain.trace import Trace


@dataclass(frozen=True, repr=False)
class Explainer:
    """`explainer(model, x)` gives maps to look at; `explainer.attribute(trace)` gives them to a loss."""

    function: Callable[..., Tensor]
    name: str
    no_gradient: str | None = None  # why no loss can be put on these maps
    options: dict[str, Any] = field(default_factory=dict, hash=False)
    reads: str = "images"  # or "text"

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.function.__doc__)

    def using(self, *, name: str | None = None, **options: Any) -> "Explainer":
        """The same explainer with options set, such as `gradcam.using(layer="conv1")`."""
        try:
            inspect.signature(self.function).bind(None, **options)
        except TypeError as error:
            raise TypeError(f"{self.name} {error}.") from None
        return replace(self, name=name or self.name, options=self.options | options)

    def attribute(self, trace: Trace) -> Tensor:
        """(N, C or 1, h, w), at the explainer's own resolution."""
        if isinstance(trace.x, Documents) != (self.reads == "text"):
            others = "input_gradient, gradcam and lime" if self.reads == "text" else "sentence_weights and contribution"
            raise ValueError(f"{self.name} explains {self.reads}. For these there are {others}.")
        maps = self.function(trace, **self.options)
        if isinstance(maps, Tensor) and maps.ndim == 3:
            maps = maps[:, None]
        if not isinstance(maps, Tensor) or maps.ndim != 4 or len(maps) != len(trace.x):
            got = tuple(maps.shape) if isinstance(maps, Tensor) else type(maps).__name__
            raise ValueError(f"{self.name} must return maps ({len(trace.x)}, C or 1, h, w), but returned {got}.")
        return maps

    def __call__(self, model: Any, x: Tensor, y: Any = None, **options: Any) -> Tensor:
        """x (N, C, H, W), y (N,) or one class -> (N, 1, H, W), on x's device. The model is left as it was.

        Without `y`, each image's predicted class is explained.
        """
        explain = self.using(**options) if options else self
        x = _checked_images(x)
        if not len(x):
            return torch.empty(0, 1, *x.shape[2:], device=x.device)
        classifier = Classifier(model, x)
        target = None if y is None else _checked_classes(y, len(x), classifier.classes)
        threads = fitting_threads(classifier.module, x)
        with evaluating(classifier.module), torch.inference_mode(False), torch.enable_grad(), threads:
            maps = torch.empty(len(x), 1, *x.shape[2:], device=x.device)
            for rows in batches(x):
                classes = None if target is None else target[rows].to(classifier.device, copy=True)
                some = classifier.place(x[rows])
                part = explain.attribute(Trace(classifier, some.clone() if isinstance(some, Tensor) else some, classes))
                maps[rows] = resize(part.detach().sum(dim=1, keepdim=True), x.shape[2:])
        return maps

    def __repr__(self) -> str:
        return f"Explainer({self.name!r}{''.join(f', {key}={value!r}' for key, value in self.options.items())})"


def explainer(
    function: Any = None, *, name: str | None = None, no_gradient: str | None = None, reads: str = "images"
) -> Any:
    """A decorator that makes `function(trace) -> (N, C or 1, h, w)` an explainer.

    @xk.explain.explainer
    def input_times_gradient(trace):
        return trace.x * trace.gradient(trace.score)
    """
    if function is None:
        return lambda function: explainer(function, name=name, no_gradient=no_gradient, reads=reads)
    if isinstance(function, Explainer):
        return function
    if not callable(function):
        raise TypeError(f"An explainer is a function of a trace, such as xk.explain.gradcam, not {function!r}.")
    return Explainer(
        function,
        name or getattr(function, "__name__", "explainer"),
        no_gradient,
        reads=one_of("reads", reads, ["images", "text"]),
    )


def resize(maps: Tensor, size: torch.Size) -> Tensor:
    """(N, C, h, w) -> (N, C, H, W)"""
    return maps if maps.shape[2:] == size else F.interpolate(maps, size, mode="bilinear")


def _checked_images(x: Any) -> Any:
    if isinstance(x, Documents):
        return x
    if not isinstance(x, Tensor | LazyImages):
        x = torch.from_numpy(as_numpy(x).copy())
    if x.ndim != 4:
        raise ValueError(f"Expected images (N, C, H, W), not {tuple(x.shape)}. For one image, write x[i:i+1].")
    return x / 255 if x.dtype == torch.uint8 else x


def _checked_classes(y: Any, count: int, classes: int) -> Tensor:
    target = torch.as_tensor(y).reshape(-1)
    if len(target) not in (1, count) or target.is_floating_point() or target.min() < 0 or target.max() >= classes:
        raise ValueError(f"y must be one class from 0 to {classes - 1}, or one for each of the {count} images.")
    return target.long().expand(count)
