"""The whole method on one screen. `xk.train` does the same, faster and on any device, and is tested against this."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

from xilkit._util.randomness import seeded
from xilkit.obtain.feedback import Feedback
from xilkit.revise.strategy import Strategy
from xilkit.task import Task


def train_plainly(
    model: nn.Module,
    task: Task,
    feedback: Feedback,
    strategy: Strategy,
    strength: float,
    *,
    steps: int = 500,
    batch_size: int = 64,
    learning_rate: float = 5e-3,
    seed: int = 0,
) -> nn.Module:
    """Train a copy of `model` on loss = cross-entropy + λ P, where λ is `strength`. It runs on the CPU.

    P is the strategy's penalty, such as `xk.revise.RRR()` in revise/rrr.py. Lesson 03 runs this.
    """
    model = copy.deepcopy(model).train()
    optimizer = torch.optim.Adam(model.parameters(), lr=learning_rate)
    labels = feedback.labels(task)
    labelled = (labels >= 0).nonzero()[:, 0]
    annotated = torch.tensor(list(feedback), dtype=torch.long)

    with seeded(seed):
        for _ in range(steps):
            # A batch: random images, and some annotated ones, or a few masks would hardly ever be drawn.
            rows = torch.cat([_draw(labelled, batch_size), _draw(annotated, 16)])
            x, y = task.train.x[rows], labels[rows]
            wrong, right = feedback.masks("wrong", rows), feedback.masks("right", rows)

            cross_entropy = F.cross_entropy(model(x), y)  # right answers ...
            penalty = strategy(model, x, y, wrong=wrong, right=right)  # ... for the right reasons
            loss = cross_entropy + strength * penalty

            optimizer.zero_grad()
            loss.backward()  # through both terms, to the weights
            optimizer.step()
    return model.eval()


def _draw(rows: torch.Tensor, count: int) -> torch.Tensor:
    return rows[torch.randperm(len(rows))[:count]]
