"""The images of one student's mystery, with their true masks. Reading this does not tell you which is yours."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from xilkit._util.files import bundled
from xilkit._util.randomness import derive_seed
from xilkit.course.assignments import Assignment
from xilkit.datasets import shortcuts
from xilkit.datasets.decoy import DIGITS
from xilkit.datasets.shortcuts import Drawn, Style
from xilkit.documents import as_images
from xilkit.task import Split, Task

TRAINING, TESTING = 5000, 1000  # images, at most


def digits(kind: str, number: int) -> Task:
    """Of a mystery without an assignment. Saved masks and hand-ins depend on every pixel of these."""
    with np.load(bundled("data") / "mnist.npz") as file:
        x, y = torch.tensor(file["train_x"])[:, None].expand(-1, 3, -1, -1), torch.tensor(file["train_y"]).long()
    style = Style(number)

    def split(start: int, count: int) -> Split:
        labels = y[start : start + count]
        suggests = _at_random(kind, style, start, count) if start else labels
        images, masks = shortcuts.KINDS[kind](x[start : start + count].long(), suggests, style)
        return Split(images / 255, labels, masks)

    return Task(
        "mystery", DIGITS, split(0, TRAINING), split(TRAINING, TESTING // 2), split(TRAINING + TESTING, TESTING)
    )


def assigned(assignment: Assignment, kind: str, number: int) -> Task:
    """All kinds get colour images, or their shape would give a tint away."""
    source = assignment.images
    style = Style(number, len(source.classes))
    shortcuts.check_classes(kind, style.classes)
    if kind in assignment.drawings:
        draw = partial(shortcuts.stamp, assignment.drawings[kind])
    else:
        draw = partial(_texture_on_one_side if kind == "texture" else shortcuts.KINDS[kind])

    def split(plain: Split, start: int) -> Split:
        suggests = _at_random(kind, style, start, len(plain))
        if not start:
            chances = torch.tensor([derive_seed(number, "follows", row) % 1000 for row in range(len(plain))])
            suggests = torch.where(chances < 1000 * assignment.follows, plain.y, suggests)
        images, masks = draw((255 * as_images(plain.x)).round().long().expand(-1, 3, -1, -1), suggests, style)
        return Split(images / 255, plain.y, masks)

    train = split(source.train.at_most(TRAINING), 0)
    val, test = split(source.val.at_most(TESTING // 2), TRAINING), split(source.test.at_most(TESTING), 2 * TRAINING)
    return Task("mystery", source.classes, train, val, test)


def _at_random(kind: str, style: Style, start: int, count: int) -> Tensor:
    suggests = torch.tensor([derive_seed(style.number, start + row) % style.classes for row in range(count)])
    if kind == "one class":  # on every other image, or it would be too rare to matter
        suggests[::2] = shortcuts.marked_class(style)
    return suggests.long()


def _texture_on_one_side(x: Tensor, suggests: Tensor, style: Style) -> Drawn:
    """On all four, a frame that was painted blind would be the true mask."""
    images, _ = shortcuts.texture(x, suggests, style, brightness=200)
    band = shortcuts.edge(x, 4, style.number // 28).expand(x[:, :1].shape)
    return torch.where(band, images, x), band
