"""Pictures of Transplant and Refit."""

import torch
from torch import Tensor

from xilkit.course.illustrations import OURS, Diagram, Example, Parts, by_class
from xilkit.plots.diagrams import Panel


def _pasted(e: Example) -> Tensor:
    return torch.where(e.wrong, e.x, e.other)


def _transplant(e: Example) -> Parts:
    moved = Panel("z(x′) − z(x): its square is the penalty", bars=by_class(e.logits(_pasted(e)) - e.logits(e.other)))
    return [
        Panel("your mask", e.x, e.wrong),
        "+",
        Panel("any image x", e.other),
        "=",
        Panel("x′", _pasted(e)),
        "→",
        moved,
    ]


def _refit(e: Example) -> Parts:
    d = (e.model[:7](_pasted(e)[None]) - e.model[:7](e.other[None])).detach().view(16, 7, 7).abs().sum(dim=0)
    moved = Panel("d: where the hidden layer's input moves", (d / d.max())[None])
    solved = Panel("no gradient steps", words="solve for W′\nwith W′d ≈ 0")
    return [Panel("x", e.other), Panel("x′, with your patch", _pasted(e)), "→", moved, "→", solved]


DIAGRAMS: dict[str, Diagram] = {"Transplant": (OURS, _transplant), "Refit": (OURS, _refit)}
