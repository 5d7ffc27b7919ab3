"""Find the linear layers that a model ends in, and read what goes into them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch
from torch import Tensor, nn

from xilkit._engine.classifier import Classifier
from xilkit._engine.modes import evaluating
from xilkit.documents import Batch

WIDEST = 2500  # inputs of a hidden layer; the time to edit it grows with the cube of this


class LastLayers:
    """`last` gives the logits. `first` is the earliest linear layer on whose input alone they depend; often `last`."""

    def __init__(self, model: Classifier, sample: Batch) -> None:
        """sample: a few examples"""
        if torch.finfo(model.dtype).bits < 32:
            raise ValueError("Refit solves equations, for which half precision is too coarse. Call model.float().")
        self.model, self._sample = model, model.place(sample)
        layers = [layer for layer in model.module.modules() if isinstance(layer, nn.Linear)]
        with self._watching(layers) as calls:
            logits = model(self._sample)
        if not (calls and self._can_change(calls, -1) and self._gives(logits, *calls[-1])):
            raise ValueError(
                "Refit needs a model whose logits come from an nn.Linear layer that is not frozen, and "
                f"this {type(model.module).__name__} does not end in one. Transplant works for any model."
            )
        self.first = self.last = calls[-1][0]
        for place in range(len(calls) - 2, -1, -1):
            layer, h = calls[place]
            if not (self._can_change(calls, place) and layer.in_features <= WIDEST):
                break
            if not self._decides(layer, h, calls[-1][1]):
                break
            self.first = layer

    def inputs(self, x: Batch, recurring: bool = False) -> Tensor:
        """h, (N, D): what `first` gets for these images."""
        with self._watching([self.first]) as calls:
            (self.model.cached if recurring else self.model)(self.model.place(x))
        return calls[0][1]

    def last_inputs(self, h: Tensor, first: nn.Linear | None = None) -> Tensor:
        """What `last` gets when `first` gets h (N, D). The layers before `first` run on one image only."""
        first = first or self.first
        if first is self.last:
            return h
        with first.register_forward_pre_hook(lambda layer, inputs: (h,)), self._watching([self.last]) as calls:
            self.model.cached(self._sample[:1])
        return calls[0][1]

    @torch.no_grad()
    def logits(self, h: Tensor) -> Tensor:
        """(N, K), when `first` gets h (N, D)."""
        return self.model.as_logits(self.last(self.last_inputs(h)))

    def _can_change(self, calls: list[tuple[nn.Linear, Tensor]], place: int) -> bool:
        layer, h = calls[place]
        once = sum(other is layer for other, _ in calls) == 1
        trainable = isinstance(layer.weight, nn.Parameter) and layer.weight.requires_grad
        return once and trainable and h.shape[:-1] == (len(self._sample),)

    def _gives(self, logits: Tensor, layer: nn.Linear, h: Tensor) -> bool:
        own = self.model.as_logits(layer(h))
        return own.shape == logits.shape and torch.allclose(own.log_softmax(1), logits.log_softmax(1), atol=1e-3)

    def _decides(self, layer: nn.Linear, h: Tensor, expected: Tensor) -> bool:
        """False if anything passes this layer by, as a skip connection does."""
        with suppress(RuntimeError):
            found = self.last_inputs(h, layer)
            return found.shape == expected.shape and torch.allclose(found, expected, atol=1e-4)
        return False

    @contextmanager
    def _watching(self, layers: list[nn.Linear]) -> Iterator[list[tuple[nn.Linear, Tensor]]]:
        """Each call of these layers, in order, with its input. The model is evaluated without gradients."""
        calls: list[tuple[nn.Linear, Tensor]] = []
        with ExitStack() as hooks, evaluating(self.model.module), torch.no_grad():
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(lambda layer, x: calls.append((layer, x[0]))))
            yield calls
