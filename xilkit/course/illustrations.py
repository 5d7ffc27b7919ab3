"""What the lessons show of a method: a picture, worked out on a real digit, and its own lines from the library."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from xilkit import carry, explain, models, revise
from xilkit._engine.classifier import Classifier
from xilkit._util.arrays import grown
from xilkit._util.checks import one_of
from xilkit._util.randomness import seeded
from xilkit.course.exercise import Markdown
from xilkit.datasets.decoy import decoy_mnist
from xilkit.datasets.shortcuts import HUES
from xilkit.documents import as_images
from xilkit.explain.decomposition import decompose
from xilkit.plots import diagrams
from xilkit.plots.diagrams import STEPS, Panel
from xilkit.plots.figures import Plot

Parts = list[Panel | str]
OURS, ADDED, MADE_UP = " (xilkit's own)", " (not in the papers)", ", with made-up numbers"


def source(*things: Any) -> Markdown:
    """The code of these functions, methods, explainers or penalties, as the library has it, without its docstring."""
    pieces = []
    for thing in things:
        function = inspect.unwrap(getattr(thing, "function", thing))
        text = textwrap.dedent(inspect.getsource(function))
        lines, definition = text.splitlines(), ast.parse(text).body[0]
        assert isinstance(definition, ast.FunctionDef | ast.ClassDef)
        if ast.get_docstring(definition):
            del lines[definition.body[0].lineno - 1 : definition.body[0].end_lineno]
        pieces.append("\n".join([f"# {function.__module__.replace('.', '/')}.py", *lines[definition.lineno - 1 :]]))
    return Markdown("```python\n" + "\n\n\n".join(pieces) + "\n```")


def diagram(name: str = "loop", *steps: str) -> Plot:
    """A picture of the loop, with the named steps lit; or of an explainer or a strategy, such as "GradCAM" or "RRR"."""
    if one_of("diagram", name, ["loop", *DIAGRAMS]) == "loop":
        return diagrams.loop([one_of("step", step, STEPS) for step in steps])
    note, draw = DIAGRAMS[name]
    with seeded("diagram"):
        return diagrams.row(name[0].upper() + name[1:] + note, draw(_example()))


class Example:
    """A training digit with its masks, a digit of another class, and the bundled fooled model."""

    def __init__(self) -> None:
        task = decoy_mnist()
        self.model: nn.Sequential = models.fooled(task)
        some = task.train[:50]
        first, second = some[some.y == 3][:1], some[some.y == 7][:1]
        self.batch, self.x, self.other = as_images(first.x), as_images(first.x)[0], as_images(second.x)[0]
        assert first.shortcut is not None and first.object is not None and second.object is not None
        self.wrong, self.right, self.other_right = first.shortcut[0], first.object[0], second.object[0]

    def map(self, explainer: Callable[..., Tensor]) -> Tensor:
        return explainer(self.model, self.batch)[0]

    def logits(self, x: Tensor) -> Tensor:
        return self.model(x[None])[0].detach()


_example = cache(Example)


def _by_class(values: Tensor) -> dict[str, float]:
    return {f"class {number}": value for number, value in enumerate(values.tolist()) if number in (1, 3, 5, 7)}


def _gradient(e: Example) -> Parts:
    output = Panel("log-probabilities", bars=_by_class(e.logits(e.x).log_softmax(dim=0)))
    slope = Panel("g: the slope of their sum for each pixel", e.x, e.map(explain.input_gradient))
    return [Panel("image x", e.x), "→", output, "→", slope]


def _gradcam(e: Example) -> Parts:
    features = e.model[:4](e.batch)
    alpha = torch.autograd.grad(e.model[4:](features)[0, 3], features)[0].mean(dim=(2, 3))[0]
    scaled = features[0].detach().relu() / features.detach().amax(dim=(0, 2, 3))[:, None, None].clamp(min=1e-6)
    strongest = (alpha * features[0].abs().mean(dim=(1, 2))).argsort().tolist()
    first, second = (
        Panel(f"a feature map, times α = {alpha[k]:.3f}", scaled[[k]]) for k in (strongest[-1], strongest[0])
    )
    rest = Panel("", words="14 more")
    return [first, "+", second, "+", rest, "→", Panel("C: the sum, where it is above 0", e.x, e.map(explain.gradcam))]


def _lime(e: Example) -> Parts:
    parts: Parts = []
    for _ in range(3):
        shown = (torch.rand(1, 7, 7) < 0.5).repeat_interleave(4, dim=1).repeat_interleave(4, dim=2)
        parts.append(Panel(f"p(3) = {e.logits(e.x * shown).softmax(dim=0)[3]:.2f}", e.x * shown))
    return [*parts, "→", Panel("a weight for each patch, fitted to 500 such", e.x, e.map(explain.lime))]


def _shown(name: str, explainer: Callable[..., Tensor]) -> Callable[[Example], Parts]:
    return lambda e: [Panel("image x", e.x), "→", Panel(name, e.x, e.map(explainer))]


def _masked(name: str, explainer: Callable[..., Tensor]) -> Callable[[Example], Parts]:
    def draw(e: Example) -> Parts:
        map = e.map(explainer)
        mask = Panel("M: ignore this", e.x, e.wrong)
        return [
            Panel(name, e.x, map),
            "×",
            mask,
            "=",
            Panel("squared and summed, this is the penalty", e.x, map * e.wrong),
        ]

    return draw


def _cdep(e: Example) -> Parts:
    logits = decompose(explain.Trace(Classifier(e.model, e.batch), e.batch), e.wrong[None])
    beta = Panel("β: its part of each logit, which is penalised", bars=_by_class(logits.beta[0]))
    return [Panel("the masked pixels", e.x * e.wrong), "→", beta, Panel("γ: the rest", bars=_by_class(logits.gamma[0]))]


def _rewarded(sign: str, penalised: str) -> Callable[[Example], Parts]:
    def draw(e: Example) -> Parts:
        cam = e.map(explain.gradcam)
        cam = cam / cam.max()
        result = cam - e.right.float() if sign == "−" else cam * ~e.right
        mask = Panel("R: look here", e.x, e.right, ink="right")
        return [Panel("Ĉ: GradCAM, scaled", e.x, cam), sign, mask, "=", Panel(penalised, e.x, result)]

    return draw


def _counterexamples(e: Example) -> Parts:
    copies = [Panel("a copy, label 3", torch.where(e.wrong, shade, e.x)) for shade in (1.0, 0.2)]
    return [Panel("label 3, with M", e.x, e.wrong), "→", *copies]


def _pasted(e: Example) -> Tensor:
    return torch.where(e.wrong, e.x, e.other)


def _transplant(e: Example) -> Parts:
    moved = Panel("z(x′) − z(x): its square is the penalty", bars=_by_class(e.logits(_pasted(e)) - e.logits(e.other)))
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


def _pgd(e: Example) -> Parts:
    x = e.x.clone()
    for _ in range(3):
        (slope,) = torch.autograd.grad(-e.model(x.requires_grad_()[None]).log_softmax(dim=1)[0, 3], x)
        x = (x.detach() + e.wrong * slope.sign() / 3).clamp(0, 1)
    worst = Panel(f"the worst pixels there: it says {int(e.logits(x).argmax())}", x)
    return [Panel("label 3, with M", e.x, e.wrong), "→", worst, "→", Panel("", words="train on it,\nwith label 3")]


def _swap(e: Example) -> Parts:
    objects = torch.stack([e.x * e.right, e.other * e.other_right])
    masks = objects < 0.3
    own, donor = torch.where(masks, torch.tensor([[0.5, 0.4, 0.7], [0.5, 0.4, 0.3]]).view(2, 3, 1, 1), objects)
    background = carry.blurred(donor[None], ~grown(~masks[1:]))[0]
    result = Panel("what is trained on", torch.where(masks[0], background, own))
    return [
        Panel("a donor", donor),
        "→",
        Panel("its background, filled in", background),
        "+",
        Panel("x", own),
        "=",
        result,
    ]


def _invariance(e: Example) -> Parts:
    tinted = e.x * e.right * HUES[0].view(3, 1, 1) / 4
    changed = revise.Invariance("colour").changed(tinted.expand(3, -1, -1, -1))
    return [Panel("label 3", tinted), "→", *(Panel("still label 3", image) for image in changed)]


def _sentences(title: str, *values: float) -> Panel:
    return Panel(title, bars=dict(zip(("sentence 1", "sentence 2", "sentence 3"), values, strict=True)))


def _text(*parts: Panel | str) -> Callable[[Example], Parts]:
    review = Panel("a review", words="1 On Monday.\n2 It drags.\n3 Superb!")
    return lambda _: [review, "→", *parts]


WEIGHTS, VOTES = _sentences("weight w", 0.1, 0.3, 0.6), _sentences("vote for “positive”", 0, -1, 2)
DIAGRAMS: dict[str, tuple[str, Callable[[Example], Parts]]] = {
    "gradient": ("", _gradient),
    "GradCAM": ("", _gradcam),
    "LIME": ("", _lime),
    "RRR": ("", _masked("g: the input gradient", explain.input_gradient)),
    "RRR-G": ("", _masked("Ĉ: GradCAM, scaled", explain.gradcam)),
    "influence": ("", _shown("h: how each pixel changes its pull on the weights", explain.influence)),
    "RBR": ("", _masked("h g: influence × gradient", lambda *on: explain.influence(*on) * explain.input_gradient(*on))),
    "decomposition": ("", _shown("β: each patch's part of the logit", explain.contextual_decomposition)),
    **{
        each.name: (ADDED, _shown("what it gives each pixel", each))
        for each in (explain.integrated_gradients, explain.occlusion, explain.gradient_shap)
    },
    "CDEP": ("", _cdep),
    "HINT": ("", _rewarded("−", "squared and summed, this is the penalty")),
    "CE": ("", _counterexamples),
    "Energy": (ADDED, _rewarded("off", "its share of the map is the penalty")),
    "PGD-Ex": (ADDED, _pgd),
    "Transplant": (OURS, _transplant),
    "Refit": (OURS, _refit),
    "Swap": (OURS, _swap),
    "Invariance": (OURS, _invariance),
    "weights": (MADE_UP, _text(WEIGHTS)),
    "contribution": (OURS + MADE_UP, _text(WEIGHTS, "×", VOTES, "=", _sentences("contribution", 0, -0.3, 1.2))),
    "leave one out": (ADDED + MADE_UP, _text(_sentences("what the lead loses without it", 0, -0.3, 1.2))),
    "Rationales": (
        MADE_UP,
        _text(_sentences("marked by a person", 0, 0, 1), "→", _sentences("w is taught to match", 0.1, 0.2, 0.9)),
    ),
}
