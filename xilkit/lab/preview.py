"""What the Lab shows after a stroke: whether the starting model relies on it, and a quick repair by Refit."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from xilkit._engine.classifier import Classifier, placed
from xilkit._engine.last_layers import LastLayers
from xilkit._util.arrays import percent
from xilkit.documents import Batch, as_images
from xilkit.lab.jobs import Work, in_slices
from xilkit.lab.scoring import Scoring
from xilkit.metrics.carried import CarryTest, Reliance
from xilkit.metrics.predictions import Predictions, logits_of
from xilkit.metrics.verdicts import SMALL
from xilkit.obtain.cues import painted_cue, place_cue
from xilkit.obtain.feedback import Feedback
from xilkit.revise.choice import marked_things
from xilkit.revise.invariance import Invariance
from xilkit.revise.refit import Features, Refit
from xilkit.revise.step import TrainingData
from xilkit.task import UNLABELLED, Split
from xilkit.training.batches import training_data
from xilkit.training.presets import as_preset

SHOWN = 8  # examples


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's score under Compare's first heading, the starting model's, and a few examples with its answers."""

    accuracy: float
    before: float
    is_misled: bool  # whether the examples have another class's cue
    examples: Split
    predicted: Tensor


@dataclass(frozen=True, eq=False)
class Stroke:
    """How far the starting model relies on one mask, and an example that has been given what lies under it."""

    reliance: Reliance
    x: Batch
    y: int
    predicted: int

    @property
    def is_relied_on(self) -> bool:
        return self.reliance.interval[0] > SMALL


class Preview(Refit):
    """On half as many images as Refit. For "Never decide by…", its changes take the place of the paste."""

    tuned = {**Refit.tuned, "small": {"images": 4000, "copies": 768, "iterations": 20}}  # noqa: RUF012

    def __init__(self, changes: list[Invariance]) -> None:
        super().__init__()
        self.changes, self.mask = changes, "none" if changes else "wrong"

    def carried(self, x: Batch, data: TrainingData) -> tuple[Batch, Tensor]:
        if not self.changes:
            return super().carried(x, data)
        for each in self.changes:
            x = each.changed(as_images(x))
        return x, torch.ones(len(x), device=x.device)


class Previews:
    def __init__(self, scoring: Scoring, start: nn.Module, seed: int) -> None:
        self.scoring, self.jobs, self.task, self.seed = scoring, scoring.jobs, scoring.task, seed
        self.start = placed(start, self.task.train.x)

    def answers(self, model: nn.Module | LastLayers, painted: Feedback) -> Work[Answers]:
        """model: a network, or the starting model's refitted last layers

        Photographs seldom come with a misleading shortcut, so they are given one.
        """
        key, test = self.scoring.common_test(painted) if self.task.kind.pasted_first else ("", None)
        misled = (yield from test())[1].misled if test else None
        split = misled or self.scoring.split
        before = yield from self.jobs.need("first answers", key, partial(_predictions, self.start, split))
        if isinstance(model, LastLayers):  # the layers before those have not changed, so they run only once
            h = yield from self.jobs.need("held-out features", key, partial(in_slices, model.inputs, split.x))
            now = Predictions.of(model.logits(h).cpu(), split)
        else:
            now = yield from _predictions(model, split)
        # As large a share of the starting model's mistakes as there is in all the examples.
        count = min(SHOWN, len(split))
        middles = (2 * torch.arange(count) + 1) * len(split) // (2 * count)
        some = before.correct.int().argsort(stable=True)[middles].sort().values
        scores = (each.balanced_accuracy if misled else percent(each.correct) for each in (now, before))
        return Answers(next(scores), next(scores), bool(misled), split[some], now.logits[some].argmax(dim=1))

    def features(self, painted: Feedback) -> Work[Features | None]:
        """What all previews share. None if the model does not end in a linear layer."""

        def work() -> Work[Features | None]:
            data = self._data(painted, [])
            try:
                layers = LastLayers(self.start, self.task.train.x[:3])
            except ValueError:
                return None
            rows = Preview([]).tuned_for(self.task.kind).sample(data)
            size = self.task.kind.at_once(data.x)
            h = yield from in_slices(lambda some: layers.inputs(data.x[some], recurring=True), rows, size)
            features = Features(rows, h)
            _ = features.covariance  # which no stroke should wait for
            if not self.task.kind.pasted_first:
                yield from self.answers(layers, painted)
            return features

        return (yield from self.jobs.need("features", (painted.labels(self.task) != UNLABELLED).tolist(), work))

    def refitted(self, painted: Feedback, changes: list[Invariance]) -> Work[Answers | None]:
        """Of the changes, or else of the masks. Refit pastes, and so there is no preview for a background."""
        labels = painted.labels(self.task)
        rows = [index for index in painted.masked("wrong")[:100] if labels[index] != UNLABELLED]
        is_patch = painted.masks("wrong", rows).any() and not marked_things(painted)[1]
        features = (yield from self.features(painted)) if changes or is_patch else None
        if features is None:
            return None
        refit, model = Preview(changes).tuned_for(self.task.kind), copy.deepcopy(self.start.module)
        usable = painted.copy()
        for index in [index for index in painted if labels[index] == UNLABELLED]:
            usable.remove(index)
        data = self._data(usable, [refit])
        layers = LastLayers(Classifier(model, data.x), data.x[:3])
        refit.fit(layers, data, features)
        return (yield from self.answers(layers, painted))

    def _data(self, feedback: Feedback, parts: list[Refit]) -> TrainingData:
        preset = as_preset("quick", self.task.kind)
        return training_data(self.task, feedback, parts, preset, self.seed, self.start.device)

    def stroke(self, one: Feedback) -> Work[Stroke | None]:
        """one: the feedback on one example. The place that it marks is tested, and then what it has in that place."""
        (mask,), found = one.masks("wrong", one), []
        cues = [partial(place_cue, self.task, mask)] if self.task.kind.has_pixels else []
        for make in [*cues, partial(painted_cue, one)]:
            try:
                test = CarryTest(make(), self.task, self.scoring.split, self.task.kind.carried * 3 // 10)
            except ValueError:  # it has no label, or no example could receive it
                continue
            logits = []
            for x in test.inputs:
                logits.append((yield from in_slices(partial(logits_of, self.start), x)))
            y, (own, other) = test.recipients.y[test.rows], (each.argmax(dim=1) for each in logits[1:])
            shown = int(((own == y) & (other != y)).int().argmax())  # the first that is misled, if any is
            found.append(Stroke(test.result(*logits), test.other[[shown]], int(y[shown]), int(other[shown])))
            if found[-1].is_relied_on:
                break
        return max(found, key=lambda each: each.reliance.interval[0], default=None)


def _predictions(model: Any, split: Split) -> Work[Predictions]:
    return Predictions.of((yield from in_slices(partial(logits_of, placed(model, split.x)), split.x)), split)
