"""One pass through a model, kept so that explainers can ask about it."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Generic, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from xilkit._engine.cam_layer import as_maps, first_tensor
from xilkit._engine.classifier import Classifier
from xilkit._engine.frozen_convolution import conv2d
from xilkit._engine.probing import Replacing
from xilkit._util.checks import one_of
from xilkit.documents import Batch, as_images
from xilkit.rows import Rows

X = TypeVar("X", bound=Batch)
CUT_OFF = (
    "No gradient reaches the image: the model's forward has a no_grad() or a detach(), or ignores its input. "
    "Freeze layers with requires_grad_(False) instead. LIME, CE and Transplant work as it is."
)
UNKNOWN_LAYER = (
    "GradCAM does not know which layer of this network to read. Name a 2-D convolution, or in a transformer the layer "
    'that feeds the last attention, as in gradcam.using(layer="blocks.3.norm1"); print(model) lists the layers. '
    "The layers of TorchScript, and calls of F.conv2d, cannot be read. xk.compare and xk.Lab take explainers=[...]."
)


class Trace(Generic[X]):
    """What an explainer gets. The pass is made once, however many explainers share it.

    trace.x         (N, C, H, W)  the images; or Documents; or the channels of a table's rows
    trace.logits    (N, K)
    trace.y         (N,)          the class to explain: the one given, or else the one predicted
    trace.score     (N,)          that class's logit
    trace.model     images -> logits, for further passes
    trace.training  whether a loss will be put on the maps
    """

    def __init__(self, model: Classifier, x: X, y: Tensor | None = None, *, training: bool = False) -> None:
        self.model, self.training, self.has_run = model, training, False
        x = cast(X, model.place(x.channels)) if isinstance(x, Rows) else x
        # Copies, since what was made in inference mode can take no part in a gradient.
        self.x = cast(X, x.detach().clone().requires_grad_()) if isinstance(x, Tensor) else x
        self._y = None if y is None else y.clone()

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
        source, gradient = as_images(self.x) if of is None else of, None
        if output.requires_grad:
            (gradient,) = torch.autograd.grad(
                output.sum(), source, retain_graph=True, create_graph=self.training, allow_unused=True
            )
        if gradient is None and self.training and not self.model.found.reaches_pixels:
            raise ValueError(f"No loss can be put on these maps. {CUT_OFF}")
        if gradient is None and self.has_run and source is self._features and self.model.found.reaches_pixels:
            raise ValueError(f"The logits do not depend on the layer {self._watched}. Choose another with layer=.")
        return torch.zeros_like(source) if gradient is None else gradient

    def features(self, layer: str | nn.Module | None = None, layout: str | None = None) -> Tensor | None:
        """(N, F, h, w): the output of `layer`, by default of GradCAM's; None if the model has no convolution.

        Tokens and channels-last outputs are rearranged. If their `layout` is not plain to see, an error asks for it.
        """
        found = self.model.found
        if isinstance(layer, str):
            layers = dict(self.model.module.named_modules())
            layer = layers[one_of("layer", layer, filter(None, layers))]
        watched: Any = self.model.cam_layer if layer is None else layer
        if isinstance(watched, torch.jit.ScriptModule) or (
            watched is None and (found.cam.is_unknown or found.may_convolve)
        ):
            raise ValueError(UNKNOWN_LAYER)
        if not self.has_run or (watched, layout) != (self._watched, self._layout):
            self.run(watch=watched, layout=layout)
        if watched is not None and self._features is None:
            raise ValueError(self._fault or f"The model gets no feature map (N, F, h, w) from the layer {watched}.")
        return self._features

    def run(
        self, forward: Callable[[Any], Tensor] | None = None, watch: nn.Module | None = None, layout: str | None = None
    ) -> None:
        """Make the pass, with the model or with another `forward` from images to the same logits."""
        self._watched, self._layout = self.model.cam_layer if watch is None else watch, layout
        self._features: Tensor | None = None
        self._fault = ""  # it matters only to an explainer that asks for the features
        watching = nullcontext() if self._watched is None else self._watched.register_forward_hook(self._keep)
        quicker = Replacing({F.conv2d: conv2d}) if self.training and self.model.cache else nullcontext()
        with watching, quicker, sdpa_kernel(SDPBackend.MATH):  # PyTorch's fused attention has no second derivative
            logits = (forward or self.model)(self.x)
        # A model that returns a constant has a gradient too: zero.
        self._logits = logits if logits.requires_grad else logits.clone().requires_grad_()
        self.has_run = True

    def _keep(self, layer: nn.Module, inputs: Any, output: Any) -> Any:
        tensor = first_tensor(output)
        if tensor is None:
            return output
        try:
            maps, back = as_maps(tensor, layer, as_images(self.x), self.model.found.cam, self._layout)
        except ValueError as error:
            self._fault = str(error)
            return output
        # They need a gradient even if the model has detached them, and a copy goes on, since an
        # in-place ReLU would overwrite them.
        self._features = maps if maps.requires_grad else maps.detach().requires_grad_()
        going_on = back(self._features.clone())
        return (going_on, *output[1:]) if isinstance(output, tuple) else going_on
