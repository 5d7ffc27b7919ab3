"""Training with the plainest settings."""

from torch import nn

from xilkit.obtain.feedback import Feedback
from xilkit.revise.strategy import Strategy, with_strength
from xilkit.task import Task
from xilkit.training.presets import Preset
from xilkit.training.trainer import train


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
    """`xk.train` on the CPU, with Adam at a constant learning rate and `strength` as λ. It returns the model."""
    preset = Preset(learning_rate, batch_size, steps, decay=False)
    return train(model, task, feedback, with_strength(strategy, strength), seed=seed, preset=preset, device="cpu").model
