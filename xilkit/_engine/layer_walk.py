"""Walk through a model, layer by layer, with the rules of contextual decomposition."""

import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from xilkit._util.checks import one_of
from xilkit.explain import decomposition as rules
from xilkit.explain.base import explainer
from xilkit.explain.decomposition import Parts
from xilkit.explain.segments import segment
from xilkit.explain.trace import Trace

# A step of a model is a layer (listed by its class), a function, or a tensor's method (listed by its name).
AFFINE = {nn.Linear, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d}
RELU = {nn.ReLU, F.relu, torch.relu, torch.relu_, "relu", "relu_"}
MAX_POOL = {nn.MaxPool2d, F.max_pool2d, torch.max_pool2d}
SUM = {operator.add, operator.iadd, operator.sub, torch.add, torch.sub, "add", "sub"}
SCALE = {operator.mul, operator.truediv, torch.mul, torch.div, "mul", "div"}
SAME_ON_BOTH = {
    *(nn.Flatten, nn.Unflatten, nn.Identity, nn.Dropout, nn.Dropout2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d),
    *(torch.flatten, torch.cat, torch.mean, F.dropout, F.dropout2d, F.avg_pool2d, F.adaptive_avg_pool2d),
    *("view", "reshape", "flatten", "squeeze", "unsqueeze", "permute", "contiguous", "mean", "sum"),
    *("expand", "repeat", "clone", operator.getitem),
}
ABOUT_SHAPE = {"size", "dim", getattr}


def decompose(trace: Trace, region: Tensor, relu: str = "difference") -> Parts:
    """region (N, 1, H, W) -> the logits a, and the part β of them that comes from the region; each (N, K).

    This pass computes the logits anyway, so it also serves as the trace's own.
    """
    walk = _Walk(trace.model.graph, one_of("ReLU rule", relu, rules.RELU_RULES))
    result = []

    def forward(x: Tensor) -> Tensor:
        output = walk.run(Parts(trace.model.arrange(x), trace.model.arrange(region * x.detach())))
        result.append(Parts(trace.model.as_logits(output.a), trace.model.as_logits(output.beta)))
        return result[0].a

    trace.run(forward)
    return result[0]


@explainer(name="decomposition")
def contextual_decomposition(trace: Trace, segments: Any = "auto", relu: str = "difference") -> Tensor:
    """(N, 1, H, W): each pixel gets β_y, the part of the logit that its segment is responsible for."""
    maps = []
    for image, y in zip(trace.x.detach(), trace.y, strict=True):
        pieces = segment(image, segments)
        regions = F.one_hot(pieces).permute(2, 0, 1)[:, None]
        copies = Trace(trace.model, image.expand(len(regions), -1, -1, -1), training=trace.training)
        with torch.set_grad_enabled(trace.training):
            maps.append(decompose(copies, regions, relu).beta[:, y][pieces])
    return torch.stack(maps)


class _Walk(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule, relu: str) -> None:
        super().__init__(graph)
        self.relu = relu
        self.extra_traceback = False

    def run_node(self, node: fx.Node) -> Any:
        args, options = self.fetch_args_kwargs_from_env(node)
        split = [self.env[source] for source in node.all_input_nodes if isinstance(self.env[source], Parts)]
        if node.op == "output" or not split:
            return super().run_node(node)

        def on(side: str) -> Any:
            chosen = fx.node.map_aggregate(
                (args, options), lambda value: getattr(value, side) if isinstance(value, Parts) else value
            )
            return getattr(self, node.op)(node.target, *chosen)

        layer: Any = self.fetch_attr(str(node.target)) if node.op == "call_module" else None
        kind, first = node.target if layer is None else type(layer), split[0]
        two_operands = sum(isinstance(value, Parts) for value in args) == 2
        if kind in AFFINE:
            return Parts(on("a"), *_without_bias(layer, first.beta))
        if kind in RELU:
            result = rules.relu(first, self.relu)
            if getattr(layer, "inplace", False) or options.get("inplace") or kind in (torch.relu_, "relu_"):
                first.a, first.own = result.a, result.beta
            return result
        if kind in MAX_POOL and layer is None:
            return rules.max_pool(first, *args[1:], **options)
        if kind in MAX_POOL:
            return rules.max_pool(
                first, layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode
            )
        if kind in SUM and not two_operands and args[0] is first:  # such as x - mean
            a = on("a")
            return Parts(a, Parts(a, first.beta.expand_as(a), a - first.a).beta)
        if kind in SAME_ON_BOTH or (kind in SUM and two_operands):
            return Parts(on("a"), on("beta"))
        if kind in SCALE and not two_operands and (args[0] is first or kind is operator.mul):
            return Parts(on("a"), on("beta"))
        if kind in ABOUT_SHAPE and not isinstance(about := on("a"), Tensor):
            return about
        raise ValueError(
            f"Contextual decomposition has no rule for {getattr(kind, '__name__', kind)} "
            f"(at {node.target if layer is not None else node.name!r}). It knows linear, convolution, "
            "BatchNorm, ReLU, pooling and dropout layers, and skip connections."
        )


def _without_bias(layer: Any, beta: Tensor) -> tuple[Tensor, Tensor | None]:
    """Wβ, and the layer's bias in a shape that adds to it."""
    if isinstance(layer, nn.Linear):
        return F.linear(beta, layer.weight), layer.bias
    per_channel = (-1, *[1] * (beta.ndim - 2))
    if isinstance(layer, nn.Conv2d):
        bias = None if layer.bias is None else layer.bias.view(per_channel)
        return layer._conv_forward(beta, layer.weight, None), bias
    if layer.running_var is None:
        raise ValueError(f"Contextual decomposition has no rule for {layer}, which keeps no running statistics.")
    scale = (layer.running_var + layer.eps).rsqrt() * (layer.weight if layer.affine else 1)
    bias = (layer.bias if layer.affine else 0) - layer.running_mean * scale
    return beta * scale.view(per_channel), bias.view(per_channel)
