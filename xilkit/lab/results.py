"""The Lab's rows: the starting model, each run, and the runs' controls."""

import copy
from typing import Any, Literal

from torch import nn

from xilkit._engine.class_order import matched
from xilkit.lab.menu import LABELS_ONLY
from xilkit.lab.plan import Plan
from xilkit.lab.rows import Row, feedback_fingerprint, fingerprint, same_network, weights_of, with_weights
from xilkit.lab.start import TRAINED_HERE, with_new_weights
from xilkit.obtain.feedback import Feedback
from xilkit.revise.strategy import parts_of
from xilkit.task import Task
from xilkit.training import Trainer
from xilkit.training.run import Run

OF_A_RUN = ("strategy", "feedback", "steps", "seconds", "status", "message", "records")


class Results:
    def __init__(self, task: Task, model: nn.Module, rows: list[Row], seed: int, data: str) -> None:
        """data: today's `Basis.training`"""
        self.task, self.data = task, data
        self.starts = {"model": copy.deepcopy(model).eval(), "scratch": with_new_weights(model, seed)}
        self.origins = {name: f"{fingerprint(weights_of(start))}-{seed}" for name, start in self.starts.items()}
        self.plans: dict[str, Plan] = {}  # by row, of the runs that this Lab has made
        origin = self.origins["model"]
        stored = (row for row in rows if row.kind == "start" and row.origin == origin and row.data in (data, ""))
        self.first = next(stored, None) or Row("start", "", origin)
        self.first.name, self.first.weights = "starting model", weights_of(model)
        self.first.classes = list(map(str, task.classes))
        self.rows: list[Row] = []
        self.merge([self.first, *rows])

    @property
    def runs(self) -> list[Row]:
        """The newest first."""
        return [row for row in reversed(self.rows) if row.kind == "run"]

    def add(self, row: Row) -> Row:
        while any(other.name == row.name for other in self.rows):
            row.name += "′"
        self.rows.append(row)
        return row

    def merge(self, rows: list[Row]) -> None:
        """Add the rows that we lack. Starting models and controls that we have are not repeated."""
        for row in rows:
            if not row.data and (row.kind != "start" or row.settings == TRAINED_HERE):
                row.data = self.data  # a file before version 3 does not say, and opens only with the same images
            same = (o.id == row.id or (o.kind == row.kind != "run" and o.schedule == row.schedule) for o in self.rows)
            if not any(same):
                self.add(row)

    def has_model(self, row: Row) -> bool:
        """Not so a row from a file whose network was another, or too large to keep."""
        return same_network(self.first.weights, row.weights)

    def model(self, row: Row) -> nn.Module | None:
        """With its outputs in the order of today's classes."""
        if not self.has_model(row):
            return None
        model: Any = with_weights(self.starts["model"], row.weights)
        model.class_names = row.classes or self.task.classes
        return matched(model, self.task.classes, self.task.train.x)

    def can_repeat(self, row: Row) -> bool:
        """Whether it began from a model that this Lab has, on today's data."""
        return row.origin == self.origins.get(row.start) and row.data == self.data

    def as_run(self, row: Row) -> Run | None:
        model = self.model(row)
        return None if model is None else Run(model, **{name: copy.copy(getattr(row, name)) for name in OF_A_RUN})

    def round_of(self, feedback: Feedback) -> int:
        """A new round begins whenever the feedback has changed since the last run."""
        runs = self.runs
        return runs[0].round + (runs[0].taught != feedback_fingerprint(feedback)) if runs else 1

    def add_run(self, trainer: Trainer, plan: Plan, feedback: Feedback) -> Row:
        numbers = [row.name.split(".")[0] for row in self.rows]
        number = 1 + max((int(each) for each in numbers if each.isdecimal()), default=0)
        name = LABELS_ONLY if trainer.run.strategy == "none" else trainer.run.strategy
        row = self.trained("run", f"{number}. {name}", trainer, plan)
        row.round, row.taught = self.round_of(feedback), feedback_fingerprint(feedback)
        row.terms, row.strength, row.vary = plan.terms, plan.strength, plan.vary
        strengths = [plan.strength]
        if not plan.terms:  # a strategy from Python has its own
            strengths += [getattr(part, "strength", None) for part in parts_of(plan.strategy)]
        fixed = sorted({strength for strength in strengths if strength is not None})
        row.settings = ", ".join(f"λ = {strength:g}" for strength in fixed)
        self.plans[row.id] = plan
        return self.add(row)

    def trained(self, kind: Literal["run", "control"], name: str, trainer: Trainer, like: Plan) -> Row:
        run = trainer.finish()
        details: dict[str, Any] = {key: getattr(run, key) for key in OF_A_RUN}
        details |= {"preset": like.preset, "recipe": like.optimiser, "planned": trainer.total, "data": self.data}
        details["classes"] = list(map(str, self.task.classes))
        return Row(kind, name, self.origins[like.start], like.start, weights=weights_of(run.model), **details)

    def control_of(self, row: Row) -> Row | None:
        return next((other for other in self.rows if other.kind == "control" and other.schedule == row.schedule), None)

    def remove(self, row: Row) -> None:
        """With its control, unless another run needs that."""
        self.rows.remove(row)
        control = self.control_of(row)
        if control and not any(other.schedule == row.schedule for other in self.runs):
            self.rows.remove(control)

    def restore(self, earlier: list[Row]) -> None:
        """Bring back those of these rows that were removed, in their old order."""
        newer = [row for row in self.rows if row not in earlier]
        # A starting model that the Lab has trained since takes the place of the untrained one.
        self.rows[:] = [row for row in earlier if row.kind != "start" or self.first in earlier]
        self.merge(newer)
