"""The only training loop. It is a generator of steps, so the Lab can pause it and `train` can drain it."""

import copy
import json
import math
import time
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xilkit._engine.classifier import Classifier, as_module, device_of, fitting_threads
from xilkit._engine.cuda_graph import Replayed
from xilkit._engine.modes import is_steady, start_training
from xilkit._util.checks import whole_number
from xilkit._util.devices import pick_device
from xilkit._util.randomness import seeded
from xilkit.metrics import accuracy
from xilkit.obtain.feedback import Feedback
from xilkit.revise.base import Strategy
from xilkit.revise.step import Step
from xilkit.task import Split, Task
from xilkit.training.batches import Batches
from xilkit.training.objective import Objective
from xilkit.training.presets import Preset, as_preset
from xilkit.training.run import Run

MEASURE_EVERY = 10  # steps between updates of an automatic λ
CHECK_EVERY = 25  # steps between records; only then does the host wait for a GPU
WATCHED = {"small": 5000, "photo": 128, "text": 100}  # validation images in the curve, at most


def train(
    model: Any,
    task: Task,
    feedback: Feedback | None = None,
    strategy: Strategy | None = None,
    *,
    seed: int = 0,
    steps: int | None = None,
    preset: str | Preset = "lesson",
    device: str | torch.device | None = None,
    cuda_graph: bool = False,
) -> Run:
    """Train a copy of `model` (an nn.Module or a Run), and revise it with `feedback` by `strategy`.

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
    """`for run in Trainer(...)` makes one step each time round; `finish()` gives the Run. Arguments as `train`."""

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
        preset: str | Preset = "lesson",
        device: str | torch.device | None = None,
        cuda_graph: bool = False,
    ) -> None:
        self.task, self.seed = task, whole_number("seed", seed)
        self.preset, self.device = as_preset(preset, task.kind), pick_device(device)
        if cuda_graph and not isinstance(task.train.x, Tensor):
            raise ValueError("cuda_graph=True needs images that are in memory.")
        feedback = _checked(task, feedback, strategy)
        self.batches = Batches(task, feedback, strategy, self.preset, self.seed, self.device)
        self.objective = Objective(strategy, self.preset, task.name, self.batches.material)
        default_steps = self.preset.steps or (self.preset.epochs or 0) * self.batches.per_epoch
        self.total = whole_number("steps", default_steps if steps is None else steps)

        self._home = device_of(as_module(model))
        module = copy.deepcopy(as_module(model)).to(self.device)
        self.model = Classifier(module, task.train.x)
        self.weights = [weight for weight in module.parameters() if weight.requires_grad]
        if not self.weights:
            raise ValueError("The model has no weights to train. Unfreeze some with requires_grad_(True).")
        if self.model.classes < len(task.classes):
            raise ValueError(f"The model has {self.model.classes} outputs, but the task {len(task.classes)} classes.")
        self.steady = is_steady(self.model, task.train.x)
        self._to_pixels = any(strength.term.to_pixels for strength in self.objective.strengths)
        module.eval()

        self._update = Replayed(self._learn, self.device) if cuda_graph else self._learn
        self.rate = torch.tensor(self.preset.learning_rate, device=self.device)  # a tensor: a graph can read it
        rate = self.rate if cuda_graph else self.preset.learning_rate
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(self.weights, lr=rate, fused=True, capturable=cuda_graph)
            if self.preset.momentum is None
            else torch.optim.SGD(self.weights, lr=rate, momentum=self.preset.momentum, fused=cuda_graph)
        )
        self.run = Run(module, strategy.name if strategy else "none", feedback.describe())
        self._has_taught = False
        self._keep_as_last_good()

    def __iter__(self) -> Iterator[Run]:
        run = self.run
        while run.steps < self.total and run.status != "diverged":
            started = time.perf_counter()
            with fitting_threads(run.model, self.task.train.x):
                self._step(run.steps)
                run.steps += 1
                if run.steps % CHECK_EVERY == 0 or run.steps == self.total:
                    self._check()
            run.seconds += time.perf_counter() - started
            yield run

    def _step(self, number: int) -> None:
        rate = self.preset.rate_at(number / self.total)
        group = self.optimizer.param_groups[0]
        group["lr"] = self.rate.fill_(rate) if isinstance(self._update, Replayed) else rate
        # Gradients change fastest at the start.
        measure = number < MEASURE_EVERY or number % MEASURE_EVERY == 0
        with seeded(self.seed, "step", number, device=self.device), torch.inference_mode(False), torch.enable_grad():
            self._update(*self.batches[number], measure)

    def _learn(self, images: Tensor, annotated: Tensor, measure: bool) -> None:
        material = self.batches.material
        if not self.steady:
            start_training(self.model.module)
        x, y = self.model.place(material.x[images]), material.y[images]
        step = Step(
            self.model,
            x,
            y,
            material.marks[annotated],
            material,
            self.steady,
            self.run.steps / self.total,
            not self._has_taught,
            self._to_pixels,
        )
        self._has_taught |= len(annotated) > 0
        loss = self.objective(step, self.weights if measure else None)
        self.optimizer.zero_grad()
        frozen = {weight for strength in self.objective.strengths for weight in strength.term.frozen(step)}
        loss.backward(inputs=[weight for weight in self.weights if weight not in frozen])
        self.optimizer.step()

    def _check(self) -> None:
        """Record the progress, or go back to the last good weights."""
        run, record = self.run, self.objective.read()
        moments = [state["exp_avg_sq"] for state in self.optimizer.state.values() if "exp_avg_sq" in state]
        largest = torch.nn.utils.get_total_norm([*self.weights, *moments], math.inf).item()
        if not all(map(math.isfinite, [largest, *record.values()])):
            good_step, weights = self._last_good
            run.model.load_state_dict(weights)
            cause = "strength (λ)" if self.objective.strengths else "learning rate"
            run.message = (
                f"Training diverged: the loss or its gradient was NaN or infinite by step {run.steps}. "
                f"The weights of step {good_step} were kept. Lower the {cause}."
            )
            run.status, run.steps = "diverged", good_step
            return
        # With the paper's long runs, once an epoch is enough.
        due = self.preset.steps or run.steps % self.batches.per_epoch < CHECK_EVERY or run.steps == self.total
        if len(self.task.val) and due:
            record["val_accuracy"] = accuracy(self.model, self._watched)
        run.records.append({"step": run.steps, **record})
        self._keep_as_last_good()

    @cached_property
    def _watched(self) -> Split:
        """The validation images behind the curve, read once."""
        some = self.task.val.at_most(WATCHED[self.task.kind])
        return Split(some.x[:], some.y)

    def _keep_as_last_good(self) -> None:
        self._last_good = self.run.steps, copy.deepcopy(self.run.model.state_dict())

    def checkpoint(self) -> dict[str, np.ndarray]:
        """Plain arrays from which a Trainer with the same arguments goes on as if never interrupted."""
        progress = {"steps": self.run.steps, "seconds": self.run.seconds, "records": self.run.records}
        tensors = {f"model/{name}": tensor for name, tensor in self.run.model.state_dict().items()}
        tensors |= {f"objective/{number}": tensor for number, tensor in enumerate(self.objective.state)}
        for number, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"adam/{number}/{name}": tensor for name, tensor in state.items()}
        arrays = {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}
        return arrays | {"progress": np.frombuffer(json.dumps(progress).encode(), np.uint8)}

    def restore(self, checkpoint: dict[str, np.ndarray]) -> None:
        def part(prefix: str) -> dict[str, Tensor]:
            found = {name: array for name, array in checkpoint.items() if name.startswith(prefix)}
            return {name.removeprefix(prefix): torch.tensor(array) for name, array in found.items()}

        self.run.model.load_state_dict(part("model/"))
        for tensor, saved in zip(self.objective.state, part("objective/").values(), strict=True):
            tensor.copy_(saved)
        adam = {number: state for number in range(len(self.weights)) if (state := part(f"adam/{number}/"))}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": adam})
        vars(self.run).update(json.loads(checkpoint["progress"].tobytes()))
        self._keep_as_last_good()

    def finish(self) -> Run:
        """The Run so far, with its model in evaluation mode on the device that the original was on."""
        run = self.run
        if run.steps > self._last_good[0]:
            self._check()
        if run.steps == self.total and run.status != "diverged":
            run.status = "finished"
        run.model.zero_grad()
        run.model.to(self._home).eval()
        return run


def _checked(task: Task, feedback: Feedback | None, strategy: Strategy | None) -> Feedback:
    if not isinstance(feedback, Feedback | None):
        raise TypeError(f"Expected train(model, task, feedback, strategy), but the feedback is {feedback!r}.")
    if not isinstance(strategy, Strategy | None):
        raise TypeError(f"Expected a strategy such as xk.revise.RRR(), with its brackets, not {strategy!r}.")
    reads = "text" if task.kind == "text" else "images"
    if unfit := [part.name for part in (strategy.parts if strategy else ()) if reads not in part.reads]:
        raise ValueError(f"{unfit[0]} does not work on {reads}. See docs/methods.md for the strategies that do.")
    if feedback is None:
        return Feedback(task)
    feedback.check_fits(task)
    if strategy is None and (feedback.masked("wrong") or feedback.masked("right")):
        raise ValueError("Masks need a strategy: train(model, task, feedback, xk.revise.Transplant()).")
    return feedback
