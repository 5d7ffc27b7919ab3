"""Find out about an unknown model by trying it on two examples, and refuse one whose maps or scores would mislead."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from xilkit._engine.cam_layer import CamSearch
from xilkit._engine.modes import explaining
from xilkit._util.randomness import seeded
from xilkit.documents import Batch, Documents, Inputs
from xilkit.rows import Rows

# A model that ends in log_softmax then gives the logits that go into that.
WITHOUT_LOG_SOFTMAX = dict.fromkeys([F.log_softmax, torch.log_softmax, Tensor.log_softmax], lambda z, *_, **__: z)
# On MPS, max-pooling has a second derivative only if it returns its indices.
FOR_MPS = {F.max_pool2d: lambda *args, **options: F.max_pool2d(*args, **options | {"return_indices": True})[0]}


class Findings(NamedTuple):
    outputs: int
    channels_last: bool  # whether the model takes images in that memory format
    cam: CamSearch
    reaches_pixels: bool  # whether any gradient gets from the logits back to the images
    may_convolve: bool
    has_log_softmax: bool
    is_recurrent: bool
    max_pools: bool


_known: WeakKeyDictionary[nn.Module, tuple[Any, Findings]] = WeakKeyDictionary()


def probe(module: nn.Module, sample: Inputs, device: torch.device, dtype: torch.dtype) -> Findings:
    """A model is tried again only when its layers, its device or the size of its input have changed."""
    situation = sample.shape[1:], device, [ref(layer) for layer in module.modules()]
    if module not in _known or _known[module][0] != situation:
        with explaining(module), seeded("probe", device=device):
            x = sample[:2].to(dtype).to(device)
            _known[module] = situation, _findings(module, x.clone().requires_grad_() if isinstance(x, Tensor) else x)
    return _known[module][1]


def _findings(module: nn.Module, x: Batch) -> Findings:
    output, channels_last, cam = _first_pass(module, x)
    if output.ndim > 2 and output.shape[2:].numel() > 1:
        raise ValueError(f"The model must return logits (N, K), but returns {tuple(output.shape)}.")
    rows = output.detach().float().reshape(len(x), -1)
    has_log_softmax = _are_probabilities(rows.exp())
    with Replacing(WITHOUT_LOG_SOFTMAX if has_log_softmax else {}):
        again = logits_in(module(arranged(x, channels_last)))
    again_rows = again.detach().float().reshape(len(x), -1)
    has_log_softmax &= not again_rows.equal(rows)
    expected = again_rows.log_softmax(dim=1) if has_log_softmax else again_rows
    if not torch.allclose(rows, expected, rtol=1e-3, atol=1e-4 + 4 * torch.finfo(output.dtype).eps, equal_nan=True):
        raise ValueError(
            "The model gives random answers in evaluation mode, so no score of it would hold. "
            "The likely cause is F.dropout without training=self.training."
        )
    steps = [node.name() for node in _graph(again)]
    last = next((name for name in steps if not name.startswith(("View", "Squeeze", "Reshape", "Unsq", "Select"))), "")
    if last.startswith(("Softmax", "Sigmoid", "LogSoftmax", "LogBackward")) or _are_probabilities(rows, 1e-6):
        raise ValueError(
            "The model returns probabilities or their logarithms, but the loss and the explainers need logits. "
            "Remove its last softmax or sigmoid."
        )
    layers = list(module.modules())
    return Findings(
        outputs=rows.shape[1],
        channels_last=channels_last,
        cam=cam,
        reaches_pixels=isinstance(x, Documents) or any(getattr(node, "variable", None) is x for node in _graph(again)),
        may_convolve=any("Conv" in name for name in steps)
        or any(isinstance(layer, torch.jit.ScriptModule) for layer in layers),
        has_log_softmax=has_log_softmax,
        is_recurrent=any(isinstance(layer, nn.RNNBase) for layer in layers),
        max_pools=any(isinstance(layer, nn.MaxPool2d) for layer in layers),
    )


def _first_pass(module: nn.Module, x: Batch) -> tuple[Tensor, bool, CamSearch]:
    if isinstance(x, Documents) and getattr(module, "words", None) not in (None, len(x.corpus.vocabulary)):
        raise ValueError("The model was made for another task's words. Give it new texts through task.encode().")
    # Convolutions are much faster on channels-last images. But a model that calls .view() fails on them, and on MPS
    # they break the backward pass.
    for channels_last in (False,) if x.device.type == "mps" or len(x.shape) != 4 else (True, False):
        cam = CamSearch()
        try:
            with cam.watching(module):
                output = module(arranged(x, channels_last))
            return logits_in(output), channels_last, cam
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, AttributeError, AssertionError, TypeError, ValueError) as error:
            failure = error
    if isinstance(x, Documents):
        raise ValueError(
            f"The model cannot read documents: {failure}. A Hugging Face classifier first needs its tokenizer: "
            "xk.models.from_transformers(classifier, tokenizer)."
        ) from failure
    what = f"images of shape {tuple(x.shape[1:])}" if len(x.shape) == 4 else f"rows of {x.shape[1]} inputs"
    raise ValueError(f"The model cannot read {'these rows' if isinstance(x, Rows) else what}: {failure}") from failure


def _are_probabilities(rows: Tensor, tolerance: float = 0.02) -> bool:
    return rows.shape[1] > 1 and bool((rows >= 0).all() & ((rows.sum(dim=1) - 1).abs() < tolerance).all())


class Replacing(TorchFunctionMode):
    """Within this block, any model calls other functions in place of some of PyTorch's."""

    def __init__(self, replacements: dict[Any, Any]) -> None:
        super().__init__()
        self.replacements = replacements

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.replacements.get(func, func)(*args, **(kwargs or {}))


def quick_max_pool(x: Tensor, kernel_size: Any, **options: Any) -> Tensor:
    """`F.max_pool2d` without noting where each maximum was. On a CPU that is slow, and only a gradient needs it."""
    halves = {"stride": 2, "padding": 0, "dilation": 1, "ceil_mode": False, "return_indices": False}
    if (kernel_size, options) != (2, halves) or x.shape[-2] % 2 or x.shape[-1] % 2 or x.is_quantized:
        return F.max_pool2d(x, kernel_size, **options)
    rows = torch.maximum(x[..., ::2, :], x[..., 1::2, :])
    return torch.maximum(rows[..., ::2], rows[..., 1::2])


def arranged(x: Any, channels_last: bool) -> Any:
    """A copy of images, so that a model that works in place leaves the data alone."""
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return x.clone(memory_format=layout) if isinstance(x, Tensor) else x


def logits_in(output: Any) -> Tensor:
    """Hugging Face models and some of torchvision's return their logits in a wrapper."""
    logits = getattr(output, "logits", output)
    if not isinstance(logits, Tensor):
        raise ValueError(f"The model must return one tensor of logits, not a {type(output).__name__}.")
    return logits


def depends_on_weights(tensor: Tensor) -> bool:
    """Whether a backward pass from this tensor would reach any nn.Parameter."""
    return any(isinstance(getattr(node, "variable", None), nn.Parameter) for node in _graph(tensor))


def _graph(tensor: Tensor) -> Iterator[Any]:
    """The steps that made a tensor, the last one first."""
    waiting, seen = [tensor.grad_fn], set()
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [source for source, _ in node.next_functions]
            yield node
