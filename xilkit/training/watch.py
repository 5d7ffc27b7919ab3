"""Keep watch over a run: record its losses, go back if it diverges, and tell whether it has harmed the model."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch

from xilkit._engine.optimiser import Optimiser
from xilkit.metrics.predictions import predictions, skill
from xilkit.revise.strategy import Strategy
from xilkit.task import UNLABELLED, Task
from xilkit.training.run import Run
from xilkit.training.strength import Term

FALL = 10  # points of balanced accuracy
COLLAPSED = (
    "This run collapsed: the model now gives nearly everything the same class. "
    "Check that your feedback leaves it something to learn from, or lower the strength (λ)."
)


class Watch:
    def __init__(self, run: Run, terms: list[Term]) -> None:
        self.run, self.terms = run, terms
        # The cross-entropy and each penalty, summed since the last record, and how often each occurred.
        self.totals = torch.zeros(2, 1 + len(terms), device=run.device)
        self.keep_weights()

    def keep_weights(self) -> None:
        frozen = {name for name, weight in self.run.model.named_parameters() if not weight.requires_grad}
        changing = {name: value for name, value in self.run.model.state_dict().items() if name not in frozen}
        self.good_step, self.good_weights = self.run.steps, copy.deepcopy(changing)

    def record(self, optimizer: Optimiser) -> bool:
        """Note the mean losses in `run.records`. If anything is not finite, go back instead, and return False."""
        run, (sums, counts) = self.run, self.totals
        cross_entropy, *penalties = (sums / counts.clamp(min=1)).tolist()
        record = {"cross_entropy": cross_entropy} if counts[0] else {}
        self.totals.zero_()
        for number, (term, penalty) in enumerate(zip(self.terms, penalties, strict=True), start=1):
            suffix = "" if number == 1 else f"_{number}"
            record |= {f"penalty{suffix}": penalty, f"strength{suffix}": term.strength.item()}
        moments = [state["exp_avg_sq"] for state in optimizer.state if "exp_avg_sq" in state]
        largest = torch.nn.utils.get_total_norm([*optimizer.weights, *moments], math.inf).item()
        if all(map(math.isfinite, [largest, *record.values()])):
            run.records.append({"step": run.steps, **record})
            self.keep_weights()
            return True
        run.model.load_state_dict(self.good_weights, strict=False)
        run.message = (
            f"Training diverged: the loss or its gradient was NaN or infinite by step {run.steps}. The weights of "
            f"step {self.good_step} were kept. Lower the {'strength (λ)' if self.terms else 'learning rate'}."
        )
        run.status, run.steps = "diverged", self.good_step
        return False


def harm(start: Any, model: Any, task: Task, parts: Sequence[Strategy], steps: int) -> str:
    """A warning, or nothing. A short run from a model that had learned nothing is not judged."""
    some = task.val if len(task.val) >= 10 else task.train
    some = some.at_most(min(task.kind.curve_examples, 256))
    if not parts or (some.y == UNLABELLED).all():
        return ""
    after = predictions(model, some)
    unmasked = [part.name for part in parts if not part.needs_masks and part.update == "dataset"]
    if not (after.collapsed or unmasked):
        return ""
    before = predictions(start, some).balanced_accuracy
    if unmasked and after.balanced_accuracy <= before - FALL:
        return (
            f"With {unmasked[0]}, the balanced accuracy fell from {before:.0f}% to {after.balanced_accuracy:.0f}%. "
            "Either what it changes does matter for this task, or the images that it was checked on share the "
            "shortcut. Look at changed images: could you still tell their classes?"
        )
    return COLLAPSED if after.collapsed and (steps >= 50 or skill(before, len(task.classes)) > 0.2) else ""
