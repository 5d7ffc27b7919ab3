"""One pass through a model, kept so that explainers can ask about it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, Generic, TypeVar, cast

import torch
from torch import Tensor, nn

from xilkit._engine.classifier import Classifier
from xilkit._util.checks import one_of
from xilkit.documents import Batch, as_images

X = TypeVar("X", bound=Batch)


class Trace(Generic[X]):
    """What an explainer gets. The pass is made once, however many explainers share it.

    trace.x         (N, C, H, W)  the images, or Documents
    trace.logits    (N, K)
    trace.y         (N,)          the class to explain: the one given, or else the one predicted
    trace.score     (N,)          that class's logit
    trace.model     images -> logits, for further passes
    trace.training  whether a loss will be put on the maps
    """

    def __init__(
        self, model: Classifier, x: X, y: Tensor | None = None, *, training: bool = False, to_pixels: bool = True
    ) -> None:
        """to_pixels=False promises that no gradient is asked for before the last convolution."""
        self.model = model
        # Copies, since what was made in inference mode can take no part in a gradient.
        self.x = cast(X, x.detach().clone().requires_grad_()) if isinstance(x, Tensor) else x
        self._y = None if y is None else y.clone()
        self.training = training
        self.has_run = False
        self._forward = model.for_explainer(training, to_pixels)

    @property
    def logits(self) -> Tensor:
        if not self.has_run:
            self.run()
        return self._logits

    @property
    def y(self) -> Tensor:
        return self.logits.argmax(dim=1) if self._y is None else self._y

    @property
    def score(self) -> Tensor:
        return self.logits.gather(1, self.y[:, None])[:, 0]

    def gradient(self, output: Tensor, of: Tensor | None = None) -> Tensor:
        """∂ output.sum() / ∂ of, by default the images. In training, a loss on the result reaches the weights."""
        return self.gradients(output, [as_images(self.x) if of is None else of])[0]

    def gradients(self, output: Tensor, of: list[Tensor], *, keep_graph: bool = False) -> tuple[Tensor, ...]:
        if not output.requires_grad:  # a constant
            return tuple(torch.zeros_like(tensor) for tensor in of)
        return torch.autograd.grad(
            output.sum(), of, retain_graph=True, create_graph=self.training or keep_graph, materialize_grads=True
        )

    def features(self, layer: str | nn.Module | None = None) -> Tensor | None:
        """(N, F, h, w): the output of `layer`, by default of the last convolution; None if there is none."""
        if isinstance(layer, str):
            layers = dict(self.model.module.named_modules())
            return self.features(layers[one_of("layer", layer, filter(None, layers))])
        watched = self.model.last_convolution if layer is None else layer
        if not self.has_run or watched is not self._watched:
            self.run(watch=watched)
        if layer is not None and (self._features is None or self._features.ndim != 4):
            raise ValueError(f"The model gets no feature map (N, F, h, w) from the layer {layer}.")
        return self._features

    def run(self, forward: Callable[[Tensor], Tensor] | None = None, watch: nn.Module | None = None) -> None:
        """Make the pass, with the model or with another `forward` from images to the same logits."""
        self._watched = self.model.last_convolution if watch is None else watch
        self._features: Tensor | None = None
        with self._watching():
            logits = forward(as_images(self.x)) if forward else self._forward(self.x)
        # A model that returns a constant has a gradient too: zero.
        self._logits = logits if logits.requires_grad else logits.clone().requires_grad_()
        self.has_run = True

    @contextmanager
    def _watching(self) -> Iterator[None]:
        def keep(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            # It needs a gradient even if the model has detached it, and a copy goes on, since an
            # in-place ReLU would overwrite it.
            self._features = output if output.requires_grad else output.detach().requires_grad_()
            return self._features.clone()

        with nullcontext() if self._watched is None else self._watched.register_forward_hook(keep):
            yield
