"""Any nn.Module, seen as a function from images (or documents) to logits."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar
from weakref import WeakKeyDictionary, ref

import torch
from torch import Tensor, fx, nn

from xilkit._engine.frozen_cache import Stem
from xilkit._engine.kernels import Kernels
from xilkit._util.devices import CPU, one_thread
from xilkit.documents import Documents

PIXELS_AT_ONCE = 256 * 28 * 28  # batches of this size stay in the CPU's cache


def as_module(model: Any) -> nn.Module:
    """The model itself, or the model of a Run."""
    module = model if isinstance(model, nn.Module) else getattr(model, "model", None)
    if not isinstance(module, nn.Module):
        raise TypeError(f"Expected a torch.nn.Module or a Run, not {type(model).__name__}.")
    return module


def device_of(module: nn.Module) -> torch.device:
    return next((tensor.device for tensor in chain(module.parameters(), module.buffers())), CPU)


def fitting_threads(module: nn.Module, x: Tensor) -> AbstractContextManager[None]:
    """One thread for a small model on small images, and else as many as are set."""
    return one_thread(sum(map(torch.numel, module.parameters())) <= 100_000 and x.shape[2:].numel() <= 32 * 32)


def batches(x: Tensor) -> list[slice]:
    """Slices of x (N, C, H, W) that are small enough for one pass."""
    size = 32 if isinstance(x, Documents) else max(4, PIXELS_AT_ONCE // (x.shape[2] * x.shape[3]))
    return [slice(start, start + size) for start in range(0, len(x), size)]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode for a block; each layer then gets its own mode back."""
    training = [layer for layer in module.modules() if layer.training]
    if training:
        module.eval()
    try:
        yield
    finally:
        for layer in training:
            layer.training = True


class Classifier:
    """Calls `module` and returns logits (N, K). A new model is first tried on two images of `sample`."""

    _known: ClassVar[WeakKeyDictionary[nn.Module, Any]] = WeakKeyDictionary()

    def __init__(self, model: Any, sample: Tensor) -> None:
        self.module = as_module(model)
        self.device = device_of(self.module)
        self.dtype = next((p.dtype for p in self.module.parameters() if p.is_floating_point()), torch.float32)
        layers = list(self.module.modules())
        situation = sample.shape[1:], self.device, [ref(layer) for layer in layers]
        if self._known.get(self.module, (None,))[0] != situation:
            self._known[self.module] = situation, self._try(sample[:2], layers)
        self.channels_last, outputs, last = self._known[self.module][1]
        self.one_logit, self.classes = outputs == 1, max(outputs, 2)
        self.last_convolution = None if last is None else layers[last]

    def _try(self, x: Tensor, layers: list[nn.Module]) -> tuple[bool, int, int | None]:
        """Whether the model takes channels-last images, its number of outputs, and its last convolution."""
        if isinstance(x, Documents):
            return False, self._try_on_text(x), None
        convolutions: list[int | None] = [None]

        def note(layer: nn.Module, inputs: Any, output: Tensor) -> None:
            if output.shape[2:].numel() > 1:  # a 1×1 output, as in squeeze-and-excitation, is no map
                convolutions.append(layers.index(layer))

        with evaluating(self.module), torch.inference_mode(False), torch.enable_grad(), ExitStack() as hooks:
            for layer in layers:
                if isinstance(layer, nn.Conv2d):
                    hooks.enter_context(layer.register_forward_hook(note))
            x = self.place(x).detach().clone().requires_grad_()
            # Convolutions are much faster on channels-last images, but a model that calls .view() fails on them.
            for channels_last in (True, False):
                self.channels_last = channels_last
                try:
                    output = _logits_in(self.module(self.arrange(x)))
                except (RuntimeError, AttributeError) as error:
                    failure = error
                    continue
                if output.ndim > 2 and output.shape[2:].numel() > 1:
                    raise ValueError(f"The model must return logits (N, K), but returns {tuple(output.shape)}.")
                _refuse_probabilities(output, one_logit=output.numel() == len(x))
                return channels_last, output.numel() // len(x), convolutions[-1]
        raise ValueError(f"The model cannot read images of shape {tuple(x.shape[1:])}: {failure}") from failure

    def _try_on_text(self, x: Documents) -> int:
        if getattr(self.module, "words", None) not in (None, len(x.corpus.vocabulary)):
            raise ValueError("The model was made for another task's words. Give it new texts through task.encode().")
        try:
            with evaluating(self.module), torch.no_grad():
                return _logits_in(self.module(x)).numel() // len(x)
        except (TypeError, AttributeError) as error:
            raise ValueError(f"The model cannot read documents: {error}") from error

    @cached_property
    def graph(self) -> fx.GraphModule:
        """The model as a list of steps, which shares the model's weights."""
        try:
            with evaluating(self.module):
                return fx.symbolic_trace(self.module)
        except Exception as error:
            raise ValueError(
                f"Contextual decomposition cannot follow {type(self.module).__name__}.forward step by step: {error}"
            ) from error

    def place(self, x: Tensor) -> Tensor:
        return x.to(self.dtype).to(self.device)  # in this order: MPS has no float64

    def arrange(self, x: Tensor) -> Tensor:
        """A copy, so that a model that works in place leaves the data alone."""
        return x.clone(memory_format=torch.channels_last if self.channels_last else torch.contiguous_format)

    def as_logits(self, output: Any) -> Tensor:
        z = _logits_in(output)
        if self.one_logit:  # softmax(-z/2, z/2) is (1 - sigmoid(z), sigmoid(z))
            return torch.cat([-z.reshape(-1, 1), z.reshape(-1, 1)], dim=1) / 2
        return z.flatten(1) if z.ndim > 1 else z[None]

    @cached_property
    def stem(self) -> Stem | None:
        return Stem.of(self.module) if self.device == CPU else None  # on a GPU, looking up would be the slow part

    def __call__(self, x: Tensor, for_explaining: bool = False, *, recurring: bool = False) -> Tensor:
        """(N, C, H, W) -> (N, K). With `recurring`, the frozen layers' features are kept, and x gets no gradient."""
        if recurring and self.stem:
            return self.as_logits(self._run(self.stem.rest, self.stem.features(x, self._run), for_explaining))
        return self.as_logits(self._run(self.module, x, for_explaining))

    def _run(self, layers: nn.Module, x: Tensor, for_explaining: bool = False) -> Any:
        x = self.arrange(x) if isinstance(x, Tensor) and x.ndim == 4 else x
        with Kernels(x.device.type, self.channels_last, for_explaining):
            return layers(x)

    def logits(self, x: Tensor) -> Tensor:
        """Like a call, for any number of images: in evaluation mode, in batches, with no gradient."""
        with evaluating(self.module), torch.no_grad(), fitting_threads(self.module, x):
            return torch.cat([self(self.place(x[rows]), recurring=True) for rows in batches(x)])


def _logits_in(output: Any) -> Tensor:
    """Hugging Face models and some of torchvision's return their logits in a wrapper."""
    logits = getattr(output, "logits", output)
    if not isinstance(logits, Tensor):
        raise ValueError(f"The model must return one tensor of logits, not a {type(output).__name__}.")
    return logits


def _refuse_probabilities(output: Tensor, one_logit: bool) -> None:
    last = output.grad_fn
    while last is not None and last.name().startswith(("View", "Squeeze", "Reshape", "Unsqueeze", "Select")):
        last = last.next_functions[0][0]
    squashed = last is not None and last.name().startswith(("Softmax", "Sigmoid"))
    rows = output.detach().reshape(len(output), -1)
    if squashed or (not one_logit and bool((rows > 0).all() & ((rows.sum(1) - 1).abs() < 1e-6).all())):
        raise ValueError(
            "The model returns probabilities, but the loss and the explainers need logits. "
            "Remove its last softmax or sigmoid."
        )
