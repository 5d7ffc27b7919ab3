"""Draw a method as a row of pictures with signs between them, and the loop as a ring of boxes."""

from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from torch import Tensor

from xilkit.plots.figures import Plot, draw, label
from xilkit.plots.pictures import BAR, ORANGE

STEPS = {
    "Select": "which example\nto ask about",
    "Explain": "why the model\nanswers as it does",
    "Obtain": "the teacher's\ncorrection",
    "Revise": "the model, by its\nloss or its data",
}


class Panel(NamedTuple):
    """An image (C, H, W) with a map or a mask (1, H, W) over it; or else bars, by name; or else only words."""

    title: str
    image: Tensor | None = None
    map: Tensor | None = None
    bars: dict[str, float] | None = None
    words: str = ""
    ink: str = "wrong"


def row(title: str, parts: Sequence[Panel | str]) -> Plot:
    """A string stands between two panels, such as "→" or "×"."""
    widths = [0.35 if isinstance(part, str) else 1.9 if part.bars else 1.45 for part in parts]
    told = " ".join(part if isinstance(part, str) else f"[{part.title}]" for part in parts)
    figure = Plot(f"{title}: {told}", max(sum(widths) + 0.3, len(title) / 9.5), 2.45)
    figure.suptitle(title, fontsize=11, fontweight="bold")
    for axes, part in zip(figure.subplots(1, len(parts), width_ratios=widths), parts, strict=True):
        if isinstance(part, str):
            _words(axes, part, 18 if len(part) == 1 else 12)
            continue
        if part.image is not None:
            draw(axes, part.image, part.map, part.ink)
        elif part.bars:
            axes.barh(list(part.bars), list(part.bars.values()), color=BAR)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.invert_yaxis()
            axes.tick_params(labelsize=8)
            axes.spines[["top", "right"]].set_visible(False)
        else:
            _words(axes, part.words, 11)
        axes.set_xlabel(label(part.title, 21), fontsize=9, labelpad=4)
    return figure


def _words(axes: Axes, text: str, size: int) -> None:
    axes.text(0.5, 0.5, text, ha="center", va="center", fontsize=size)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)


def loop(steps: Sequence[str]) -> Plot:
    """The four steps, with these ones lit."""
    lit = f"; this lesson is about {' and '.join(steps)}" if steps else ""
    figure = Plot(f"The loop: Select, Explain, Obtain, Revise, and round again{lit}", 8, 1.7)
    axes = figure.subplots()
    axes.set(xlim=(-0.5, 3.5), ylim=(-1, 0.6))
    axes.axis("off")
    arrow = {"arrowstyle": "-|>", "color": "#444444", "linewidth": 1.5}
    for place, (step, meaning) in enumerate(STEPS.items()):
        axes.bar(place, 0.9, 0.76, -0.4, color=ORANGE if step in steps else "#e8e8ee", edgecolor="#444444")
        axes.text(place, 0.3, f"{place + 1}  {step}", ha="center", va="center", fontsize=12, fontweight="bold")
        axes.text(place, -0.1, meaning, ha="center", va="center", fontsize=9)
        if place:
            axes.annotate("", (place - 0.38, 0.05), (place - 0.62, 0.05), arrowprops=arrow)
    axes.plot([3, 3, 0], [-0.4, -0.72, -0.72], color="#444444", linewidth=1.5)
    axes.annotate("", (0, -0.4), (0, -0.74), arrowprops=arrow)
    axes.text(1.5, -0.9, "and again, with the revised model", ha="center", va="center", fontsize=9)
    return figure
