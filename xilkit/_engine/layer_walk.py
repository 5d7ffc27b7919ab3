"""Follow a model layer by layer, and apply to each the rule of contextual decomposition that fits it.

The rules are in explain/decomposition.py. `Parts` here is that file's class: an activation a, and its part β.
"""

import operator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from xilkit._engine.classifier import Classifier
from xilkit._engine.modes import evaluating
from xilkit._engine.probing import arranged

Parts = Any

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
OTHERS = (
    "Every other strategy needs no such rule: try RRR, CE, Transplant or PGD-Ex, and explain by gradient or GradCAM."
)
LOG_SOFTMAX = {nn.LogSoftmax, F.log_softmax, torch.log_softmax, "log_softmax"}
ABOUT_SHAPE = {"size", "dim", getattr}


def walk(model: Classifier, start: Parts, relu: str) -> Parts:
    """From the parts of the images to those of the logits."""
    make = type(start)
    images = make(arranged(start.a, model.found.channels_last), arranged(start.beta, model.found.channels_last))
    if model.graph is None:
        model.graph = _steps_of(model.module)
    output = _Walk(model.graph, make, relu).run(images)
    return make(model.as_logits(output.a), model.as_logits(output.beta))


def _is_normalize(layer: Any) -> bool:
    return type(layer).__name__ == "Normalize" and type(layer).__module__.startswith("torchvision")


class _Tracer(fx.Tracer):
    def is_leaf_module(self, layer: nn.Module, name: str) -> bool:
        return _is_normalize(layer) or super().is_leaf_module(layer, name)


def _steps_of(module: nn.Module) -> fx.GraphModule:
    """The model as a list of steps, which shares the model's weights."""
    try:
        with evaluating(module):
            return fx.GraphModule(module, _Tracer().trace(module))
    except Exception as error:
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise ValueError(
            f"Contextual decomposition cannot follow {type(module).__name__}.forward step by step ({cause}). {OTHERS}"
        ) from error


class _Walk(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule, make: type, relu: str) -> None:
        super().__init__(graph)
        self.make, self.relu = make, relu
        self.extra_traceback = False

    def run_node(self, node: fx.Node) -> Any:
        args, options = self.fetch_args_kwargs_from_env(node)
        split = [self.env[source] for source in node.all_input_nodes if isinstance(self.env[source], self.make)]
        if node.op == "output" or not split:
            return super().run_node(node)

        def on(side: str) -> Any:
            chosen = fx.node.map_aggregate(
                (args, options), lambda value: getattr(value, side) if isinstance(value, self.make) else value
            )
            return getattr(self, node.op)(node.target, *chosen)

        layer: Any = self.fetch_attr(str(node.target)) if node.op == "call_module" else None
        kind, first = node.target if layer is None else type(layer), split[0]
        two_operands = sum(isinstance(value, self.make) for value in args) == 2
        if kind in AFFINE or _is_normalize(layer):
            return self.make(on("a"), *_without_bias(layer, first.beta))
        if kind in RELU:
            result = first.relu(self.relu)
            if getattr(layer, "inplace", False) or options.get("inplace") or kind in (torch.relu_, "relu_"):
                first.a, first.own = result.a, result.beta
            return result
        if kind in MAX_POOL and layer is None:
            return first.max_pool(*args[1:], **options)
        if kind in MAX_POOL:
            return first.max_pool(layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.ceil_mode)
        if kind in SUM and not two_operands and args[0] is first:  # such as x - mean
            a = on("a")
            return self.make(a, self.make(a, first.beta.expand_as(a), a - first.a).beta)
        joins_a_constant = kind is torch.cat and len(split) < len(node.all_input_nodes)
        if (kind in SAME_ON_BOTH and not joins_a_constant) or (kind in SUM and two_operands):
            return self.make(on("a"), on("beta"))
        if kind in SCALE and not two_operands and (args[0] is first or kind is operator.mul):
            return self.make(on("a"), on("beta"))
        if kind in LOG_SOFTMAX and all(user.op == "output" for user in node.users):
            return first
        if kind in ABOUT_SHAPE and not isinstance(on("a"), Tensor):
            return on("a")
        raise ValueError(
            f"Contextual decomposition has no rule for {getattr(kind, '__name__', kind)} "
            f"(at {node.target if layer is not None else node.name!r}). It knows linear, convolution, "
            f"BatchNorm, Normalize, ReLU, pooling and dropout layers, and skip connections. {OTHERS}"
        )


def _without_bias(layer: Any, beta: Tensor) -> tuple[Tensor, Tensor | None]:
    """Wβ, and the layer's bias in a shape that adds to it."""
    if isinstance(layer, nn.Linear):
        return F.linear(beta, layer.weight), layer.bias
    per_channel = (-1, *[1] * (beta.ndim - 2))
    if _is_normalize(layer):
        mean, sd = (torch.as_tensor(values).to(beta).view(per_channel) for values in (layer.mean, layer.std))
        return beta / sd, -mean / sd
    if isinstance(layer, nn.Conv2d):
        bias = None if layer.bias is None else layer.bias.view(per_channel)
        return layer._conv_forward(beta, layer.weight, None), bias
    if layer.running_var is None:
        raise ValueError(f"Contextual decomposition has no rule for {layer}, which keeps no running statistics.")
    scale = (layer.running_var + layer.eps).rsqrt() * (layer.weight if layer.affine else 1)
    bias = (layer.bias if layer.affine else 0) - layer.running_mean * scale
    return beta * scale.view(per_channel), bias.view(per_channel)
