"""The Now panel: a model's answers on validation examples, and a preview of Refit after each stroke.

It never uses test examples, since the learner steers by it.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from xilkit._engine.classifier import Classifier, batches, placed
from xilkit._engine.last_layers import LastLayers
from xilkit._util.arrays import percent
from xilkit.documents import Batch, as_images
from xilkit.lab.slices import Work, in_slices
from xilkit.metrics.carried import CarryTest
from xilkit.metrics.predictions import logits_of
from xilkit.obtain.cues import known_cue, painted_cue
from xilkit.obtain.feedback import Feedback
from xilkit.revise.invariance import Invariance
from xilkit.revise.refit import Features, Refit
from xilkit.revise.step import TrainingData
from xilkit.task import UNLABELLED, Split, Task
from xilkit.training.batches import training_data
from xilkit.training.presets import as_preset

SHOWN, SCORED, PASTED = 12, 1000, 60  # examples


@dataclass(frozen=True, eq=False)
class Answers:
    """`accuracy` is of the model called `title` on all of `about`, and `before` is the starting model's."""

    title: str
    is_preview: bool
    about: str
    accuracy: float
    before: float
    x: Batch  # a dozen of those examples
    y: Tensor
    predicted: Tensor


class RefitToChanges(Refit):
    """The preview of "Never decide by…": the changes take the place of the paste."""

    def __init__(self, changes: list[Invariance]) -> None:
        super().__init__()
        self.changes, self.mask = changes, "none"

    def carried(self, x: Batch, data: TrainingData) -> tuple[Batch, Tensor]:
        images = as_images(x)
        for each in self.changes:
            images = each.changed(images)
        return images, images.new_ones(len(images))


class Now:
    def __init__(self, task: Task, start: nn.Module, seed: int) -> None:
        self.task, self.seed = task, seed
        self.start = placed(start, task.train.x)
        self.answers: Answers | None = None
        self.job: Iterator[None] | None = None  # a newer one takes its place
        self.refit = Refit().tuned_for(task.kind)
        self.no_preview = ""  # why there is none
        self._features: Features | None = None
        self._labelled = task.train.y != UNLABELLED
        self.preparation: Iterator[None] | None = self._prepare(Feedback(task))
        part = "validation" if (task.val.y != UNLABELLED).any() else "training"
        split = task.val if part == "validation" else task.train
        self.split = split[split.y != UNLABELLED].at_most(min(SCORED, task.kind.curve_examples))
        self.about = f"{len(self.split):,} {part} {task.noun}s"
        self.is_of_the_curve = len(self.split) == min(len(task.val), task.kind.curve_examples)
        self.is_of_the_curve &= not task.kind.pasted_first
        self._before: tuple[Split, Tensor] | None = None  # where the starting model is right
        self._known_patches: Split | None = None

    def show(self, title: str, model: nn.Module, feedback: Feedback) -> None:
        self.job = self._look(title, model, feedback.copy())

    def preview(self, feedback: Feedback, title: str, latest: nn.Module, changes: list[Invariance]) -> None:
        """Of the changes, or else of the masks. Where no preview can be made, it shows the `latest` model."""
        self.job = self._preview(feedback.copy(), title, latest, changes)

    def _preview(self, feedback: Feedback, title: str, latest: nn.Module, changes: list[Invariance]) -> Iterator[None]:
        labels = feedback.labels(self.task)
        if not (labels != UNLABELLED).equal(self._labelled):
            self._labelled, self.preparation = labels != UNLABELLED, self._prepare(feedback)
        while self.preparation:
            self.prepare()
            yield
        if self._features is not None and changes:
            model = self._refitted(feedback.without_masks(), RefitToChanges(changes).tuned_for(self.task.kind))
            without = " or ".join(each.what for each in changes)
            yield from self._look(f"Preview without {without}", model, feedback, is_preview=True)
            return
        painted = [index for index in feedback.masked("wrong") if labels[index] != UNLABELLED]
        # Refit pastes, and a pasted background would cover the object.
        if self._features is None or self.task.kind.backgrounds or not feedback.masks("wrong", painted[:100]).any():
            yield from self._look(title, latest, feedback)
            return
        usable = feedback.without_masks().update({index: feedback[index] for index in painted})
        model = self._refitted(usable, self.refit)
        yield from self._look(f"Preview with {feedback.describe()}", model, feedback, is_preview=True)

    def prepare(self) -> None:
        """A little more of what all previews share."""
        try:
            next(self.preparation or iter(()))
        except StopIteration:
            self.preparation = None
        except ValueError as error:
            self.preparation, self.no_preview = None, str(error)

    def _prepare(self, feedback: Feedback) -> Iterator[None]:
        data, layers = self._data(feedback, None), LastLayers(self.start, self.task.train.x[:3])
        rows, h = self.refit.sample(data), []
        for some in batches(data.x, len(rows)):
            h.append(layers.inputs(data.x[rows[some]], recurring=True))
            yield
        self._features = Features(rows, torch.cat(h))
        # The first fit takes a second longer than later ones, so rehearse it before any stroke waits for it.
        if not (self.task.kind.is_text or self.task.kind.backgrounds):
            index = int(self._features.rows[0])
            rehearsal = feedback.without_masks().add(index, wrong=torch.ones(self.task.shape[1:]))
            self._refitted(rehearsal, self.refit)

    def _refitted(self, feedback: Feedback, refit: Refit) -> nn.Module:
        assert self._features
        model = copy.deepcopy(self.start.module)
        data = self._data(feedback, refit)
        refit.fit(LastLayers(Classifier(model, data.x), data.x[:3]), data, self._features)
        return model

    def _data(self, feedback: Feedback, strategy: Refit | None) -> TrainingData:
        preset = as_preset("quick", self.task.kind)
        return training_data(self.task, feedback, [strategy] if strategy else [], preset, self.seed, self.start.device)

    def _look(self, title: str, model: nn.Module, feedback: Feedback, is_preview: bool = False) -> Iterator[None]:
        split, about = self._examples(feedback)
        if self._before is None or self._before[0] is not split:
            self._before = split, (yield from _predicting(self.start, split)) == split.y
        predicted = yield from _predicting(model, split)
        accuracy, before = percent(predicted == split.y), percent(self._before[1])
        some = _dozen(self._before[1])
        self.answers = Answers(
            title, is_preview, about, accuracy, before, split.x[some], split.y[some], predicted[some]
        )

    def _examples(self, feedback: Feedback) -> tuple[Split, str]:
        """Photographs seldom come with a misleading shortcut, so they are given one."""
        task = self.task
        if not task.kind.pasted_first:
            return self.split, self.about
        about, known = self.about.split(" ", 1)[1], self.split.shortcut is not None
        split = self._known_patches
        if split is None:
            try:
                cue = known_cue(task, self.split) or painted_cue(feedback)
                test = CarryTest(cue, task, self.split, None if task.kind.backgrounds else PASTED)
            except ValueError:  # nothing is painted yet
                return self.split, self.about
            split = Split(test.other, test.recipients.y[test.rows])
            split = _balanced(split[: len(test.recipients)]) if task.kind.backgrounds else split
            self._known_patches = split if known else None
        if task.kind.backgrounds:
            return split, f"{about} on another class's background"
        return split, f"{about} with {f'a {task.teacher} cut-out' if known else 'your patch'} pasted on"


def _balanced(split: Split) -> Split:
    """As many of each class, so that its accuracy compares with the table's balanced one."""
    by_class = [(split.y == label).nonzero()[:, 0] for label in split.y.unique()]
    return split[torch.cat([rows[: min(map(len, by_class))] for rows in by_class]).sort().values]


def _predicting(model: nn.Module | Classifier, split: Split) -> Work[Tensor]:
    return (yield from in_slices(partial(logits_of, placed(model, split.x)), split.x)).argmax(dim=1)


def _dozen(correct: Tensor) -> Tensor:
    """correct (N,) -> rows of which the starting model gets as large a share wrong as of all."""
    count = min(SHOWN, len(correct))
    by_outcome = correct.int().argsort(stable=True)
    return by_outcome[torch.arange(count) * len(correct) // count].sort().values
