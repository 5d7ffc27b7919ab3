"""On a CPU, the paper's network trains faster if Numba is installed: see _engine/sparse_pooling.py."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._engine import kernels
from xilkit.experiments.settings import Settings
from xilkit.explain import Trace, explainer
from xilkit.revise.gradcam_losses import OnGradCAM
from xilkit.training import Trainer


def uses_numba(settings: Settings, device: torch.device) -> bool:
    is_paper_cnn = settings.follows_the_script
    return is_paper_cnn and device.type == "cpu" and kernels.enabled() and find_spec("numba") is not None


@contextmanager
def fastest_route(settings: Settings, trainer: Trainer) -> Iterator[None]:
    with ExitStack() as route:
        if uses_numba(settings, trainer.device):
            from xilkit._engine.sparse_pooling import sparse_pooling

            network = trainer.model.module
            route.callback(setattr, network, "_modules", network._modules)
            pooling_first = ["scale", "conv1", "pool1", "relu1", "conv2", "pool2", "relu2"]
            network._modules = {name: network._modules[name] for name in pooling_first} | network._modules
            route.enter_context(sparse_pooling(trainer.model, relu_first=settings.method == "CDEP"))
            for strength in trainer.objective.strengths:
                if isinstance(strength.term, OnGradCAM):
                    route.callback(setattr, strength.term, "explainer", strength.term.explainer)
                    options = strength.term.explainer.options
                    options = {name: options.get(name, False) for name in ("nearest", "predicted")}
                    strength.term.explainer = _authors_gradcam.using(**options)
        yield


@explainer(name="GradCAM")
def _authors_gradcam(trace: Trace[Tensor], nearest: bool, predicted: bool) -> Tensor:
    """`gradcam(signed=True, constant_weights=True)` of `paper_cnn`, which is the form that its preset has."""
    seen = []
    network: Any = trace.model.module
    with network.relu2.register_forward_hook(lambda _, inputs, output: seen.append((inputs[0], output))):
        trace.run()
    ((pooled, active),) = seen
    # ∂z/∂A is ∂z/∂active at the winners above 0, and 0 everywhere else. Four places make one block.
    score = trace.logits.amax(dim=1) if predicted else trace.score
    (slopes,) = torch.autograd.grad(score.sum(), active, retain_graph=True)
    alpha = (slopes * (active > 0)).mean(dim=(2, 3)) / 4
    cam = pooled.convolved.weighted_maps(alpha)
    cam = cam - cam.amin(dim=(2, 3), keepdim=True)
    return F.interpolate(cam, trace.x.shape[2:], mode="nearest") if nearest else cam
