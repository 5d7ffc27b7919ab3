"""The one training loop. It is a generator of steps, so that the Lab can pause it and `train` can run it to its end."""

import copy
import json
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xilkit._engine.class_order import matched
from xilkit._engine.classifier import Classifier, as_module, device_of, fitting_threads
from xilkit._engine.cuda_graph import Replayed
from xilkit._engine.estimators import ANSWERS_ONLY, Fitted
from xilkit._engine.modes import (
    naming_missing_derivatives,
    penalising,
    same_in_both_modes,
    settle_statistics,
    start_training,
)
from xilkit._util.checks import whole_number
from xilkit._util.devices import Device, pick_device
from xilkit._util.randomness import seeded
from xilkit.metrics.predictions import accuracy
from xilkit.obtain.feedback import Feedback
from xilkit.revise.step import Step
from xilkit.revise.strategy import Strategy, parts_of
from xilkit.task import Split, Task
from xilkit.training.batches import Batches, training_data
from xilkit.training.presets import Preset, as_preset
from xilkit.training.run import Run
from xilkit.training.strength import Term, rebalance
from xilkit.training.watch import Watch, harm

REBALANCE_EVERY = 10  # steps between updates of an automatic λ
CHECK_EVERY = 25  # steps between records; only then does the host wait for a GPU


def train(
    model: Any,
    task: Task,
    feedback: Feedback | None = None,
    strategy: Strategy | None = None,
    *,
    seed: int = 0,
    steps: int | None = None,
    preset: str | Preset | None = None,
    device: Device = None,
    cuda_graph: bool = False,
) -> Run:
    """Train a copy of `model` (an nn.Module or a Run), and revise it with `feedback` by `strategy`.

    steps:      how many training steps to take; by default the preset decides. Refit takes none.
    preset:     "quick", "lesson", "paper" or an `xk.Preset`: the optimiser, the batch and the length. The default is
                "quick" with a strategy, as in the Lab, and "lesson" without one.
    device:     by default CUDA, if there is one that works, and else the CPU
    cuda_graph: replay each step as one CUDA graph

    An interrupt ends the training early, and the Run holds the model as it then was.
    """
    trainer = Trainer(
        model, task, feedback, strategy, seed=seed, steps=steps, preset=preset, device=device, cuda_graph=cuda_graph
    )
    try:
        with fitting_threads(trainer.run.model, task.train.x):  # once, since switching has a cost
            for _ in trainer:
                pass
    except KeyboardInterrupt:
        trainer.run.message = f"Interrupted after {trainer.run.steps} of {trainer.total} steps."
    run = trainer.finish()
    if run.message:
        warnings.warn(run.message, stacklevel=2)
    return run


class Trainer:
    """`train`, a step at a time. `for run in Trainer(...)` makes the steps, and `finish()` then gives the Run."""

    @torch.inference_mode(False)
    def __init__(
        self,
        model: Any,
        task: Task,
        feedback: Feedback | None = None,
        strategy: Strategy | None = None,
        *,
        seed: int = 0,
        steps: int | None = None,
        preset: str | Preset | None = None,
        device: Device = None,
        cuda_graph: bool = False,
    ) -> None:
        started, seed, feedback = time.perf_counter(), whole_number("seed", seed), _checked(task, feedback, strategy)
        self.task, self.device = task, pick_device(device)
        # Masks fit only images that have not been moved, so the strategies that use them change a batch first.
        self.parts = sorted((part.tuned_for(task.kind) for part in parts_of(strategy)), key=lambda p: not p.needs_masks)
        self._original = as_module(matched(model, task.classes, task.train.x))
        module: Any = copy.deepcopy(self._original).to(self.device)
        if any(weight.dtype in (torch.float16, torch.bfloat16) for weight in module.parameters()):
            module.float()  # small updates would be lost in half precision
        module.class_names = task.classes
        self.model = Classifier(module, task.train.x)
        if self.model.table:
            module.input_layout = self.model.table.layout
        self.weights = [weight for weight in module.parameters() if weight.requires_grad]
        if isinstance(module, Fitted):
            raise ValueError(ANSWERS_ONLY)
        if not self.weights:
            raise ValueError("The model has no weights to train. Unfreeze some with requires_grad_(True).")

        changes = [part.preset_changes(feedback) for part in self.parts]
        self.preset = as_preset(preset or ("quick" if strategy else "lesson"), task.kind, changes)
        if not isinstance(preset, Preset):
            self.preset = self.preset.gentler_if_large(self.weights)
        self.data = training_data(task, feedback, self.parts, self.preset, seed, self.device)
        self.batches = Batches(self.data, self.preset)
        usual_steps = self.preset.steps or (self.preset.epochs or 0) * self.batches.per_epoch
        self.total = whole_number("steps", usual_steps if steps is None else steps)
        if self.parts and all(part.update == "weights" for part in self.parts):
            self.total = 0
        self.terms = [Term(part, self.data) for part in self.parts if part.has_penalty]

        if cuda_graph and not isinstance(task.train.x, Tensor):
            raise ValueError("cuda_graph=True needs images that are in memory.")
        self._graph = Replayed(self.learn, self.device) if cuda_graph else None
        self.rate: Any = torch.zeros((), device=self.device) if cuda_graph else 0.0  # a graph can only read a tensor
        self.optimizer = self.preset.optimizer(module, self.weights)
        sample = self.model.place(task.train.x[:4])
        self._same_in_both_modes = same_in_both_modes(module, lambda: self.model(sample), self.device)
        module.eval()
        with seeded(seed, "prepare", device=self.device), fitting_threads(module, task.train.x), torch.enable_grad():
            for part in self.parts:
                part.prepare(self.model, self.data)

        needs_none = not (feedback or feedback.ignored) and any(part.update == "dataset" for part in self.parts)
        self.run = Run(
            module,
            strategy.name if strategy else "none",
            "no masks" if needs_none else feedback.describe(),
            seconds=time.perf_counter() - started,
            preset=replace(self.preset, steps=self.total, epochs=None) if steps and self.total else self.preset,
            device=self.device,
            masked=frozenset(self.batches.has_mask.nonzero()[:, 0].tolist()) | getattr(model, "masked", frozenset()),
            taught=feedback,
            method=strategy,
        )
        some = task.val.at_most(task.kind.curve_examples)
        self._validation = Split(some.x[:], some.y)  # read once
        self.watch = Watch(self.run, self.terms)
        if strategy and not self.total:
            self._check()

    def __iter__(self) -> Iterator[Run]:
        run, batches = self.run, None
        while run.steps < self.total and run.status == "stopped":
            started, (epoch, place) = time.perf_counter(), divmod(run.steps, self.batches.per_epoch)
            if batches is None or place == 0:
                batches = self.batches.epoch(epoch)
                run.model.to(self.device)  # `finish` may have been called halfway
            left = (1 - run.steps / self.total) / self.preset.decay_share
            rate = self.preset.learning_rate * (min(1, left) if self.preset.decay else 1)
            self.rate = self.rate.fill_(rate) if self._graph else rate
            # Gradients change fastest at the start. And where few batches hold a mask, each of them has to teach.
            measure = run.steps < REBALANCE_EVERY or run.steps % REBALANCE_EVERY == 0 or self.batches.masks_are_rare
            measure &= any(term.is_automatic for term in self.terms)
            with fitting_threads(run.model, self.data.x), torch.inference_mode(False), torch.enable_grad():
                with seeded(self.data.seed, "step", run.steps, device=self.device), naming_missing_derivatives():
                    (self._graph or self.learn)(*batches[place], measure)
                    if self.terms and run.steps + 1 == self.total and not self._same_in_both_modes:
                        plain = (self.model.place(self.data.x[rows[: self.batches.size]]) for rows, _ in batches[:8])
                        settle_statistics(run.model, self.model.cached, plain)
                run.steps += 1
                if run.steps % CHECK_EVERY == 0 or run.steps == self.total:
                    self._check()
            run.seconds += time.perf_counter() - started
            yield run

    def learn(self, rows: Tensor, marked: int, measure: bool) -> None:
        """One step on these training examples (B,), of which the last `marked` have masks."""
        x, y, progress = self.model.place(self.data.x[rows]), self.data.y[rows], self.run.steps / self.total
        step = Step(model=self.model, data=self.data, rows=rows, x=x, y=y, with_masks=marked, progress=progress)

        with penalising(self.model.module):  # for the right reasons ...
            penalties = {term: p for term in self.terms if (p := step.mean_penalty(term.strategy)) is not None}
        cross_entropy = self.cross_entropy(step) if step.learns_labels else None  # ... and the right answers
        if measure and cross_entropy is not None:
            rebalance(penalties, cross_entropy, self.weights)  # for an automatic λ
        loss = torch.zeros((), device=self.device) if cross_entropy is None else cross_entropy
        for term, penalty in penalties.items():
            loss = loss + clipped(term.strength * penalty, term.strategy.clip)  # + λ P

        self.optimizer.zero_grad()
        loss.backward(inputs=[weight for weight in self.weights if weight not in step.frozen])
        self.optimizer.step(self.rate)
        self._tally([cross_entropy, *map(penalties.get, self.terms)])

    def cross_entropy(self, step: Step) -> Tensor:
        """Over the batch as the strategies have changed it, and over any examples that they add."""
        x: Any = step.x
        for strategy in self.parts:
            x = strategy.changed(x, step)
        added = [examples for strategy in self.parts if (examples := strategy.examples(step))]
        xs, ys, weights = zip((x, step.y, torch.ones_like(step.y)), *added, strict=True)
        if not self._same_in_both_modes:
            start_training(self.model.module)
        if added and isinstance(x, Tensor) and not self.model.cache:  # in one pass, for BatchNorm's sake
            return step.cross_entropy(self.model(torch.cat(xs)), torch.cat(ys), torch.cat(weights))
        if x is step.x and self._same_in_both_modes:  # without dropout or BatchNorm, the penalties' pass serves too
            logits = step.logits
        else:
            logits = self.model.cached(x) if x is step.x else self.model(x)
        return step.cross_entropy(torch.cat([logits, *map(self.model, xs[1:])]), torch.cat(ys), torch.cat(weights))

    def _tally(self, losses: list[Tensor | None]) -> None:
        for column, loss in enumerate(losses):
            if loss is not None:
                self.watch.totals[0, column] += loss.detach()
                self.watch.totals[1, column] += 1

    def _check(self) -> None:
        run = self.run
        # With the paper's long runs, it is enough to validate once in an epoch.
        due = self.preset.steps or run.steps % self.batches.per_epoch < CHECK_EVERY or run.steps == self.total
        if self.watch.record(self.optimizer) and due and len(self._validation):
            run.records[-1]["val_accuracy"] = accuracy(self.model, self._validation)

    @property
    def _state(self) -> dict[str, Tensor]:
        """All that training changes, under its names in a checkpoint."""
        objective = [self.watch.totals, *(tensor for term in self.terms for tensor in (term.strength, term.norms))]
        parts: dict[str, Any] = {"model": self.run.model.state_dict(), "objective": dict(enumerate(objective))}
        parts |= {f"adam/{number}": moments for number, moments in enumerate(self.optimizer.state)}
        return {f"{part}/{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def checkpoint(self) -> dict[str, Any]:
        """Plain arrays from which a Trainer with the same arguments goes on as if never interrupted."""
        progress = {"steps": self.run.steps, "seconds": self.run.seconds, "records": self.run.records}
        arrays = {name: tensor.cpu().numpy().copy() for name, tensor in self._state.items()}
        return arrays | {"progress": np.frombuffer(json.dumps(progress).encode(), np.uint8)}

    def restore(self, checkpoint: dict[str, Any]) -> None:
        for name, tensor in self._state.items():
            if name in checkpoint or not name.startswith("adam/"):  # a weight without a gradient may have no moments
                tensor.copy_(torch.tensor(checkpoint[name]))
        vars(self.run).update(json.loads(checkpoint["progress"].tobytes()))
        self.watch.keep_weights()

    def finish(self) -> Run:
        """The Run so far, with its model in evaluation mode on the device that the original was on."""
        run = self.run
        if run.steps > self.watch.good_step:
            self._check()
        if run.steps == self.total and run.status == "stopped":
            run.status = "finished"
            run.message = harm(self._original, self.model, self.task, self.parts, self.total) or run.message
        run.model.zero_grad()
        run.model.to(device_of(self._original)).eval()
        if run.status != "stopped":  # free the device's memory now: a notebook can keep a Trainer for a long time
            for moments in self.optimizer.state:  # `checkpoint` still needs these
                moments.update({name: value.cpu() for name, value in moments.items()})
            self.watch.good_weights, self._graph = {}, None
            vars(self).pop("data", None)
        return run


def clipped(term: Tensor, most: float | None) -> Tensor:
    """By a detached factor, since a constant in its place would have no gradient."""
    return term if most is None else term * torch.where(term > most, most / term.detach(), 1)


def _checked(task: Task, feedback: Feedback | None, strategy: Strategy | None) -> Feedback:
    if not isinstance(feedback, Feedback | None):
        raise TypeError(f"Expected train(model, task, feedback, strategy), but the feedback is {feedback!r}.")
    if not isinstance(strategy, Strategy | None):
        raise TypeError(f"Expected a strategy such as xk.revise.RRR(), with its brackets, not {strategy!r}.")
    feedback = Feedback(task).update(
        {} if feedback is None else feedback
    )  # which checks that it is about these pictures
    if strategy is None and (feedback.masked("wrong") or feedback.masked("right") or feedback.ignored):
        raise ValueError("Masks need a strategy: train(model, task, feedback, xk.revise.Transplant()), or xk.repair.")
    return feedback
