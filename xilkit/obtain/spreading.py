"""From a few painted masks, machine-made ones for all training images. It is not in the papers."""

import math
import warnings
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._util.checks import whole_number
from xilkit._util.randomness import generator
from xilkit._util.words import counted
from xilkit.documents import Inputs, as_images
from xilkit.obtain.feedback import Correction, Feedback
from xilkit.obtain.pixel_classifier import PixelClassifiers, features
from xilkit.task import UNLABELLED, Task

FOLDS = 5
SIDE = 64  # larger pictures are shrunk to this, and their guesses enlarged
TEACHING = 200  # painted images that it learns from, at most
TRUSTED = 0.75  # the agreement below which it warns
PATCH = 0.3  # of a picture; unlike a background, a patch need not be in every one
MAX_PIXELS = 1_000_000_000  # of all training images, since each pixel of a mask takes a byte


class Guesser:
    """Learns the painted "ignore this" masks from each pixel's colour and surroundings, and guesses them elsewhere.

    agreement: the mean IoU (overlap / union) of a painted mask with the guess of a classifier that did not see it
    sided:     whether it can tell top from bottom, and left from right
    """

    @torch.inference_mode(False)
    def __init__(self, task: Task, feedback: Feedback, seed: int = 0, sided: bool = False) -> None:
        painted, self._sided = painted_images(task, feedback), sided
        masks = feedback.masks("wrong", painted)
        self.areas = masks.flatten(1).float().mean(dim=1)
        x = as_images(task.train.x[painted])
        described = features(_shrunk(x), self._sided)

        # Classifier k never sees fold k. The last one sees all, and makes the guesses.
        self._folds = min(FOLDS, len(painted))
        fold = torch.arange(len(painted)) % self._folds
        self._classifiers = PixelClassifiers(self._folds + 1, described.shape[-1], generator(seed, "spread"))
        self._classifiers.fit(described, _shrunk(masks.float()), fold != torch.arange(self._folds + 1)[:, None])
        unseen = [iou(self._probabilities(x[fold == k], k) > 0.5, masks[fold == k]) for k in range(self._folds)]
        self.agreement = torch.cat(unseen).mean().item()

    def guess(self, x: Inputs) -> tuple[Tensor, Tensor]:
        """(N, C, H, W) -> masks bool (N, 1, H, W), which are empty where it finds only a speck; and its doubt (N,)."""
        parts = [self._probabilities(as_images(x[at : at + 32]), self._folds) for at in range(0, len(x), 32)]
        p = torch.cat(parts)
        is_real = (p > 0.5).float().mean(dim=(1, 2, 3), keepdim=True) > self.areas[self.areas > 0].min() / 4
        return (p > 0.5) & is_real, _doubt(p)

    def _probabilities(self, x: Tensor, classifier: int) -> Tensor:
        small = self._classifiers.probabilities(classifier, features(_shrunk(x), self._sided))
        return F.interpolate(small, x.shape[2:], mode="bilinear")


class Spread(Feedback):
    """The painted feedback, and a guess on each other image.

    agreement: as in `Guesser`
    doubt:     by guessed image, the pixels that it is unsure of, as a share of its mask or of the rest if that is less
    """

    def __init__(self, task: Task, feedback: Feedback, seed: int = 0) -> None:
        super().__init__(task)
        self._guesser, self._given = Guesser(task, feedback, seed), feedback.copy()
        self.agreement = self._guesser.agreement
        self.doubt: dict[int, float] = {}
        self.update({index: each for index, each in feedback.items() if not each.guessed})
        labelled = (feedback.labels(task) != UNLABELLED).nonzero()[:, 0].tolist()  # training refuses a mask on others
        self.waiting = [index for index in labelled if index not in self or self[index].wrong is None]

    def guess_some(self) -> None:
        """On the next few of the images that are `waiting`."""
        some, self.waiting = self.waiting[:32], self.waiting[32:]
        masks, doubts = self._guesser.guess(self.task.train.x[some])
        self.doubt |= dict(zip(some, doubts.tolist(), strict=True))
        for index, mask in zip(some, masks, strict=True):
            given = self._given.get(index, Correction())
            mask = mask if given.right is None else mask & ~given.right
            if mask.any() or given.guessed:
                self.update({index: replace(given, wrong=mask if mask.any() else None, simulated=True, guessed=True)})

    @property
    def caveat(self) -> str:
        areas = self._guesser.areas
        if not (areas.min() > 0 and areas.mean() < PATCH and self.doubt):
            return ""
        marked = sum(index in self and self[index].wrong is not None for index in self.doubt) / len(self.doubt)
        return (
            f"It has seen only images with something to ignore, and marks {marked:.0%} of the others. "
            "If some have nothing, expect false masks on those. To teach it, give a few of them empty masks; in the "
            "Lab, clear their guesses and guess again."
        )

    def least_sure(self, count: int = 12) -> list[int]:
        """The images to paint next, such as with `lab.ask(...)`."""
        return sorted(self.doubt, key=lambda index: -self.doubt[index])[: whole_number("count", count)]

    @property
    def is_poor(self) -> bool:
        return self.agreement < TRUSTED

    @property
    def report(self) -> str:
        said = f"On painted masks that it did not learn from, its guesses agree with an IoU of {self.agreement:.2f}."
        if self.is_poor:
            said += " That is poor, so do not train on them. Paint more, or use Transplant, which needs few masks."
        return f"{said} {self.caveat}".strip()

    def __repr__(self) -> str:
        return f"Feedback({self.describe()}). {self.report}"


def spread(task: Task, feedback: Feedback, *, seed: int = 0) -> Spread:
    """Learn the "ignore this" masks from each pixel's colour and surroundings, and guess them on the other images.

    Whatever is not painted in a painted image counts as "keep", so paint all of it. What was painted stays as it is.
    It warns if its guesses agree poorly with painted masks, as they will if colour and place do not give a mask away.

    Source: ours, not the papers'. Lesson 11.
    """
    result = Spread(task, feedback, seed)
    while result.waiting:
        result.guess_some()
    if result.is_poor or result.caveat:
        warnings.warn(result.report, stacklevel=2)
    return result


def iou(first: Tensor, second: Tensor) -> Tensor:
    """bool (N, 1, H, W) twice -> (N,): the pixels in both / the pixels in either. Two empty masks have 1."""
    both, either = ((each).flatten(1).sum(dim=1) for each in (first & second, first | second))
    return torch.where(either > 0, both / either, 1)


def _doubt(p: Tensor) -> Tensor:
    """p (N, 1, H, W) -> (N,)"""
    share = p.flatten(1).mean(dim=1)
    return torch.minimum(p, 1 - p).flatten(1).mean(dim=1) / (torch.minimum(share, 1 - share) + 0.01)


def _shrunk(x: Tensor) -> Tensor:
    factor = SIDE / max(x.shape[2:])
    size = [max(1, round(side * factor)) for side in x.shape[2:]]
    return F.interpolate(x, size, mode="area") if factor < 1 else x


def painted_images(task: Task, feedback: Feedback) -> list[int]:
    """Those that a `Guesser` learns from, or an error if it cannot."""
    if not isinstance(feedback, Feedback):
        raise TypeError(f"Expected feedback such as lab.feedback, not {type(feedback).__name__}.")
    feedback.check_fits(task)
    if task.kind.is_text:
        raise ValueError("spread guesses masks on images. On text, one marked sentence and Transplant go a long way.")
    if len(task.train) * math.prod(task.shape[1:]) > MAX_PIXELS:
        raise ValueError(f"Masks on all images would pass the limit of {MAX_PIXELS:,} pixels. Use a smaller size.")
    painted = [index for index in feedback.masked("wrong") if not feedback[index].guessed]
    marked = sum(bool(feedback.masks("wrong", [index]).any()) for index in painted)
    if marked < 2:
        raise ValueError(
            f'Guessing needs "ignore this" masks on at least 2 images, and has {counted(marked, "mask")}. '
            "Ten, from all classes, is a good start."
        )
    return painted[:: math.ceil(len(painted) / TEACHING)]
