"""The ways in which a model decides: groups of similar maps, each with its typical images."""

from collections import Counter
from typing import Any

from xilkit import select
from xilkit._util.checks import whole_number
from xilkit._util.words import counted
from xilkit.documents import as_images
from xilkit.explain import explainer as as_explainer, named
from xilkit.plots.figures import Plot, draw, label, picture_size
from xilkit.task import UNLABELLED, Task

TYPICAL = 4  # images of each group


class Groups(Plot):
    """`groups[n]` has the indices in `task.train` of group n, the most typical first: `lab.ask(groups[n][:12])`."""

    groups: list[list[int]]


def clusters(
    model: Any, task: Task, count: int = 8, *, explainer: Any = None, among: int | None = None, seed: int = 0
) -> Groups:
    """A row for each group of similar maps: its size, its classes, and its typical images beside their maps.

    Look for a group of nearly one class whose maps lie on something that should not matter.
    Small images are grouped by where their maps lie, and photographs by the colour under each map's peak.
    This follows SpRAy (Lapuschkin et al., 2019), and is not in the papers.
    """
    width, height = picture_size(task.train.x)
    explain = named(task.kind.cluster_explainer)[0] if explainer is None else as_explainer(explainer)
    # The selector seeks out odd single photographs, and leaves the common reasons in one heap.
    by = ("contrast", "Ward") if task.kind.name == "photo" else None
    count = whole_number("count", count, 1, 30)
    groups = select.groups(model, task, count, seed=seed, explainer=explain, among=among, by=by)
    captions = [
        f"group {number}: {counted(len(group), 'image')}\n{_classes(task, group)}"
        for number, group in enumerate(groups)
    ]
    width, height = 0.8 * width, 0.8 * height
    description = "; ".join(captions).replace("\n", ", ")
    figure = Groups(description, 2 * TYPICAL * width + 2.2, len(groups) * (height + 0.1) + 0.4)
    figure.groups = groups
    grid = figure.subplots(len(groups), 2 * TYPICAL, squeeze=False)
    for line, group, caption in zip(grid, groups, captions, strict=True):
        x = as_images(task.train.x[group[:TYPICAL]])
        for place, (image, map) in enumerate(zip(x, explain(model, x), strict=True)):
            draw(line[2 * place], image)
            draw(line[2 * place + 1], image, map)
            line[2 * place + 1].set_xlabel("")
        for unused in line[2 * len(x) :]:
            unused.axis("off")
        line[0].set_ylabel(caption, rotation=0, ha="right", va="center", fontsize=9)
    figure.supxlabel(
        f"Each group's most typical images, each beside its map under {label(explain.name, 40)}", fontsize=8
    )
    return figure


def _classes(task: Task, group: list[int]) -> str:
    """Its commonest two, each on a line."""
    counts = Counter("no label" if y == UNLABELLED else task.classes[y] for y in task.train.y[group].tolist())
    return "\n".join(f"{count / len(group):.0%} {label(name)}" for name, count in counts.most_common(2))
