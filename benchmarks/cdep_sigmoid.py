"""What the first steps of CDEP's sigmoid form do to Adam.

python benchmarks/cdep_sigmoid.py [after]     "after" follows them with 50 epochs of no feedback, which takes long
"""

import sys
from dataclasses import replace

import torch

import xilkit as xk
from xilkit.experiments.plans import base


def first_steps(settings, task):
    """The trainer after 50 steps."""
    taught = () if settings.method == "Vanilla" else (settings.feedback(task), settings.strategy())
    trainer = xk.Trainer(settings.model(task), task, *taught, seed=1, preset="paper", steps=50)
    list(trainer)
    return trainer


def memory():
    """The mean penalty of steps 26 to 50, and the size of the gradients that Adam remembers and divides by."""
    task = xk.datasets.decoy_fashion_mnist(validation=0)
    for method, quality in [("Vanilla", "correct"), ("CDEP", "correct"), ("CDEP", "arbitrary")]:
        trainer = first_steps(replace(base("paper", "fashion_mnist", method, 1, None), quality=quality), task)
        squares = torch.cat([moments["exp_avg_sq"].flatten() for moments in trainer.optimizer.state])
        penalty = trainer.run.records[-1].get("penalty", 0)
        name = method if method == "Vanilla" else f"{method}, {quality} masks"
        print(f"{name:22} penalty {penalty:.0e}, Adam divides by {squares.mean().sqrt():.3f}")


def after():
    """From the same weights, with and without that memory. No mask and no penalty is used after step 50."""
    settings = replace(base("paper", "mnist", "CDEP", 1, None), quality="arbitrary")
    task = settings.task()
    for adam in ("remembers", "starts afresh"):
        first = first_steps(settings, task)
        plain = xk.Trainer(first.finish().model, task, seed=1, preset="paper")
        if adam == "remembers":
            plain.optimizer.state = first.optimizer.state
        list(plain)
        run = plain.finish()
        train, test = (xk.metrics.accuracy(run, split) for split in (task.train, task.test))
        print(f"Adam {adam:14} train accuracy {train:.1f}, test accuracy {test:.1f}", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    after() if sys.argv[1:] == ["after"] else memory()
