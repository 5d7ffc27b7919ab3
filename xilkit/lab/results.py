"""The Lab's rows, and the work that they still need: scores, and a control for each run."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from xilkit._engine.modes import with_new_weights
from xilkit.explain import Explainer
from xilkit.lab.menu import LABELS_ONLY
from xilkit.lab.rows import Row, fingerprint, weights_of, with_weights
from xilkit.metrics.scores import PICTURES, Scores, explained, map_scores, paste_scores, prediction_scores
from xilkit.obtain.feedback import KINDS, Feedback
from xilkit.task import Task
from xilkit.training import Trainer
from xilkit.training.run import Run

STARTS = {"model": "the starting model", "scratch": "scratch"}


class Results:
    def __init__(self, task: Task, model: nn.Module, explainers: list[Explainer], rows: list[Row], seed: int) -> None:
        self.task, self.explainers, self.rows, self.seed = task, explainers, rows, seed
        self.starts = {"model": copy.deepcopy(model).eval(), "scratch": with_new_weights(model, seed)}
        self.origins = {name: f"{fingerprint(weights_of(start))}-{seed}" for name, start in self.starts.items()}
        self.control_in_training: Trainer | None = None
        self._failed: set[tuple[str, str]] = set()
        self.test = task.test.at_most(task.defaults.lab_tested)
        self.sample = explained(task, self.test)
        # Where nobody knows the shortcut, the paste test uses the learner's masks, the same ones for every row.
        self.donors: Feedback | None = None
        self.pasted: dict[str, Scores] = {}
        origin = self.origins["model"]
        stored = next((row for row in rows if row.kind == "start" and row.origin == origin), None)
        self.first = stored or self._add(Row("start", "starting model", origin))
        self.first.weights = weights_of(model)

    def _add(self, row: Row) -> Row:
        while any(other.name == row.name for other in self.rows):
            row.name += "′"
        self.rows.append(row)
        return row

    def merge(self, rows: list[Row]) -> None:
        """Add the rows that we lack. Starting models and controls that we have are not repeated."""
        for row in rows:
            same = (o.id == row.id or (o.kind == row.kind != "run" and o.schedule == row.schedule) for o in self.rows)
            if not any(same):
                self._add(row)

    def model(self, row: Row) -> nn.Module | None:
        """None for a row from a file whose network was another, or too large to keep."""
        return with_weights(self.starts["model"], row.weights)

    def as_run(self, row: Row) -> Run | None:
        model, details = self.model(row), (row.steps, row.seconds, row.status, row.message, list(row.records))
        return None if model is None else Run(model, row.strategy, row.feedback, *details)

    def scores(self, row: Row) -> Scores:
        return row.scores | self.pasted.get(row.id, {})

    def paste(self, feedback: Feedback) -> None:
        if not feedback.masked("wrong"):
            raise ValueError('The paste test needs "ignore this" masks. Paint what you suspect.')
        if self.donors is None or feedback_fingerprint(self.donors) != feedback_fingerprint(feedback):
            self.donors, self.pasted = feedback.copy(), {}

    def round_of(self, feedback: Feedback) -> int:
        """A new round begins whenever the feedback has changed since the last run."""
        last = next((row for row in reversed(self.rows) if row.kind == "run"), None)
        return 1 if last is None else last.round + (last.taught != feedback_fingerprint(feedback))

    def add_run(self, trainer: Trainer, start: str, feedback: Feedback, settings: str) -> Row:
        number = 1 + max(
            (int(row.name.split(".")[0]) for row in self.rows if row.name.split(".")[0].isdecimal()), default=0
        )
        name = LABELS_ONLY if trainer.run.strategy == "none" else trainer.run.strategy
        row = self._trained("run", f"{number}. {name}", trainer, start)
        row.round, row.taught, row.settings = (self.round_of(feedback), feedback_fingerprint(feedback), settings)
        return self._add(row)

    def _trained(self, kind: str, name: str, trainer: Trainer, start: str) -> Row:
        run = trainer.finish()
        details: dict[str, Any] = {key: value for key, value in vars(run).items() if key != "model"}
        return Row(
            kind, name, self.origins[start], start, planned=trainer.total, weights=weights_of(run.model), **details
        )

    def control_of(self, row: Row) -> Row | None:
        return next((other for other in self.rows if other.kind == "control" and other.schedule == row.schedule), None)

    def remove(self, row: Row) -> None:
        """With its control, unless another run needs that."""
        self.rows.remove(row)
        control = self.control_of(row)
        if control and not any(other.kind == "run" and other.schedule == row.schedule for other in self.rows):
            self.rows.remove(control)

    def next_job(self) -> tuple[str, Iterator[None]] | None:
        """What is missing, newest first. Jobs follow from the rows alone, so any may be dropped and begun again."""
        self.control_in_training = None
        for row in reversed(self.rows):
            missing = [each for each in self.explainers if each.name not in row.maps]
            missing = [each for each in missing if (row.id, each.name) not in self._failed]
            model = self.model(row) if missing else None
            if model is not None:
                return f"Scoring {row.name}", self._score(row, model, missing[0])
        for row in reversed(self.rows):
            model = self.model(row) if self.donors and row.id not in self.pasted else None
            if model is not None:
                return f"Pasting for {row.name}", self._paste(row, model)
        for row in reversed(self.rows):
            can_train = row.origin == self.origins.get(row.start) and (row.id, "control") not in self._failed
            if row.kind == "run" and row.steps and can_train and not self.control_of(row):
                return "Training the control", self._control(row)
        return None

    def _score(self, row: Row, model: nn.Module, explainer: Explainer) -> Iterator[None]:
        try:
            row.scores = row.scores or (yield from prediction_scores(model, self.task, self.test))
            scores, maps = yield from map_scores(model, self.sample, explainer)
        except Exception as error:
            self._failed.add((row.id, explainer.name))
            raise ValueError(f"{explainer.name} failed on {row.name}: {error}") from error
        row.scores |= scores
        row.maps[explainer.name] = maps[:PICTURES].numpy().copy()

    def _paste(self, row: Row, model: nn.Module) -> Iterator[None]:
        try:
            self.pasted[row.id] = yield from paste_scores(model, self.task, self.donors, self.test)
        except Exception:
            self.donors = None
            raise

    def _control(self, row: Row) -> Iterator[None]:
        try:
            trainer = Trainer(self.starts[row.start], self.task, seed=self.seed, steps=row.planned)
            self.control_in_training = trainer
            for run in trainer:
                if run.steps == row.steps:
                    break
                yield
        except Exception:
            self._failed.add((row.id, "control"))
            raise
        control = self._trained("control", "no feedback, same steps", trainer, row.start)
        if control.steps != row.steps:
            self._failed.add((row.id, "control"))
            raise ValueError(f"The control failed. {control.message}")
        self._add(control)


def feedback_fingerprint(feedback: Feedback) -> str:
    arrays = {}
    for index, correction in sorted(feedback.items()):
        arrays[f"{index} {correction.label}"] = np.array(float(correction.certainty))
        masks = {kind: getattr(correction, kind) for kind in KINDS}
        arrays |= {f"{index} {kind}": mask.numpy() for kind, mask in masks.items() if mask is not None}
    return fingerprint(arrays)
