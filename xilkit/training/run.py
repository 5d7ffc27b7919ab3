"""The result of training."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch
from torch import nn

from xilkit.obtain.feedback import Feedback
from xilkit.revise.strategy import Strategy
from xilkit.training.presets import Preset

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False)
class Run:
    """A trained model, and how it came about.

    status:  "finished"; "stopped" by the user; or "diverged", with the last good weights and a `message`
    records: every few steps, the cross-entropy, each penalty and its λ, and the validation accuracy
    preset:  the settings that it was trained with. The control is `xk.train(model, task, preset=run.preset)`.
    masked:  the training images whose masks it has learned from, in this run or in the Run that it began from
    taught, method: the feedback and the strategy themselves, which `feedback` and `strategy` put into words
    device:  where it was trained, and so where it is scored. `model` is back where the original was.
    """

    model: nn.Module
    strategy: str = "none"
    feedback: str = "no feedback"
    steps: int = 0
    seconds: float = 0.0
    status: str = "stopped"
    message: str = ""
    records: list[dict[str, float]] = field(default_factory=list)
    preset: Preset | None = None
    device: torch.device | None = None
    masked: frozenset[int] = frozenset()
    taught: Feedback | None = None
    method: Strategy | None = None

    @property
    def history(self) -> "pd.DataFrame":
        """The records as a table, by step."""
        import pandas as pd

        return pd.DataFrame(self.records or {"step": []}).set_index("step")

    def __repr__(self) -> str:
        how = self.feedback if self.strategy == "none" else f"{self.strategy} with {self.feedback}"
        return f"Run({how}, {self.steps:,} steps, {self.status})"
