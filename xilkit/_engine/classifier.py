"""The one adapter for models: any nn.Module, seen as a function from examples to logits (N, K)."""

import copy
import warnings
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xilkit._engine.estimators import Fitted
from xilkit._engine.frozen_cache import FrozenCache
from xilkit._engine.modes import evaluating
from xilkit._engine.probing import FOR_MPS, WITHOUT_LOG_SOFTMAX, Replacing, arranged, logits_in, probe, quick_max_pool
from xilkit._util.devices import CPU, one_thread, pick_device
from xilkit.documents import Batch, Inputs, as_images
from xilkit.kinds import kind_of
from xilkit.rows import Rows


def as_module(model: Any) -> nn.Module:
    """The model itself, or the model of a Run."""
    if hasattr(model, "get_params"):  # it is scikit-learn's
        return Fitted(model)
    module = model if isinstance(model, nn.Module) else getattr(model, "model", None)
    if not isinstance(module, nn.Module):
        raise TypeError(f"Expected a torch.nn.Module or a Run, not {type(model).__name__}.")
    return module


def device_of(module: nn.Module) -> torch.device:
    return next((tensor.device for tensor in chain(module.parameters(), module.buffers())), CPU)


def fitting_threads(module: nn.Module, x: Inputs) -> AbstractContextManager[None]:
    """One thread for a small model on small images, and else as many as are set."""
    return one_thread(sum(map(torch.numel, module.parameters())) <= 100_000 and x.shape[2:].numel() <= 32 * 32)


def batches(x: Inputs, count: int | None = None) -> list[slice]:
    """Slices of x (N, C, H, W), or of `count` examples like those, that are small enough for one pass."""
    size = kind_of(x).at_once(x)
    return [slice(start, start + size) for start in range(0, len(x) if count is None else count, size)]


class Classifier:
    """Calls `module` and returns logits (N, K). A new model is first tried on two examples of `sample`."""

    def __init__(self, model: Any, sample: Inputs) -> None:
        self.module = as_module(model)
        self.device = device_of(self.module)
        self.dtype = next((p.dtype for p in self.module.parameters() if p.is_floating_point()), torch.float32)
        self.kind, self.table = kind_of(sample), sample.table if isinstance(sample, Rows) else None
        if self.table and getattr(self.module, "input_layout", self.table.layout) != self.table.layout:
            raise ValueError(
                "This model was trained on a table with other columns or categories, or on another split of it. "
                "Give it new rows through the task that it was trained on, with task.encode."
            )
        if self.table and isinstance(self.module, Fitted):
            self.module.check(self.table)
        self.found = probe(self.module, self.given(sample[:2]) if self.table else sample, self.device, self.dtype)
        self.classes = max(self.found.outputs, 2)
        self.graph: Any = None  # see layer_walk.py
        self.cam_layer = self.module.get_submodule(self.found.cam.layer) if self.found.cam.is_found else None

    def __call__(self, x: Batch) -> Tensor:
        """(N, C, H, W) -> (N, K)"""
        return self.as_logits(self._run(self.module, self.given(x)))

    def given(self, x: Batch) -> Batch:
        """What the module gets. Of a table that is (N, D), whether x is Rows or their channels."""
        if self.table is None or isinstance(self.module, Fitted):
            return x
        return self.place(x.inputs) if isinstance(x, Rows) else self.table.inputs_in(as_images(x))

    def cached(self, x: Batch) -> Tensor:
        """Like a call, for images that will come again: frozen layers run only once. x may get no gradient."""
        if not (self.cache and self.kind.has_pixels and isinstance(x, Tensor)):
            return self(x)
        return self.as_logits(self._run(self.cache.rest, self.cache.features(x, self._run)))

    def logits(self, x: Inputs) -> Tensor:
        """Like a call, for any number of examples: in evaluation mode, in batches, with no gradient."""
        with evaluating(self.module), torch.no_grad(), fitting_threads(self.module, x):
            return torch.cat([self.cached(self.place(x[rows])) for rows in batches(x)])

    def place(self, x: Batch) -> Batch:
        return x.to(self.dtype).to(self.device)  # in this order: MPS has no float64

    def as_logits(self, output: Any) -> Tensor:
        z = logits_in(output)
        if self.found.outputs == 1:  # softmax(-z/2, z/2) is (1 - sigmoid(z), sigmoid(z))
            return torch.cat([-z.reshape(-1, 1), z.reshape(-1, 1)], dim=1) / 2
        return z.flatten(1) if z.ndim > 1 else z[None]

    @cached_property
    def cache(self) -> FrozenCache | None:
        return FrozenCache.of(self.module) if self.device == CPU else None  # a GPU computes faster than it looks up

    def running(self) -> ExitStack:
        """What has to hold around each call of the module."""
        stack = ExitStack()
        if self.found.has_log_softmax:
            stack.enter_context(Replacing(WITHOUT_LOG_SOFTMAX))
        if self.device.type == "mps":
            stack.enter_context(Replacing(FOR_MPS))
        if self.found.max_pools and self.device == CPU and not torch.is_grad_enabled():
            stack.enter_context(Replacing({F.max_pool2d: quick_max_pool}))
        if self.found.is_recurrent:  # cuDNN has no backward pass for those in evaluation mode, and no second one
            stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        return stack

    def _run(self, layers: nn.Module, x: Batch) -> Any:
        with self.running():
            return layers(arranged(x, self.found.channels_last) if len(x.shape) == 4 else x)


def placed(model: Any, sample: Inputs) -> Classifier:
    """The model on the device that it is scored on: a Run's own, or else the one that training would use.

    A Classifier has been placed already, and a model that the user has put on a GPU stays there.
    """
    if isinstance(model, Classifier):
        return model
    module = as_module(model)
    device = (getattr(model, "device", None) if module is not model else None) or pick_device()
    if device != CPU and device_of(module) == CPU:
        try:
            with torch.inference_mode(False):
                return Classifier(copy.deepcopy(module).to(device), sample)
        except ValueError as error:  # such as a model with a constant on the CPU
            on_the_cpu = Classifier(module, sample)
            warnings.warn(f"This model is scored on the CPU, since it fails on {device}. {error}", stacklevel=3)
            return on_the_cpu
    return Classifier(module, sample)
