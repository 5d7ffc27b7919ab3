"""Carry out one run: train, with checkpoints, and score."""

import json
import math
import platform
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import xilkit
from xilkit import metrics
from xilkit._engine.classifier import placed
from xilkit._util.devices import one_thread, pick_device
from xilkit.experiments import authors
from xilkit.experiments.settings import ISIC, Settings
from xilkit.experiments.store import WR_RULE, Result, Store
from xilkit.explain import named
from xilkit.metrics.scores import answers, carrying, explained, map_scores
from xilkit.obtain.cues import cue_of
from xilkit.revise.strategy import usable
from xilkit.training import Run, Trainer

CHECKPOINT_SECONDS = 5  # at an epoch's end, if the last one is at least this old


@one_thread()  # the order of sums, and so the result, would depend on the number of threads
def carry_out(settings: Settings, store: Store, device: str | None, explain: bool) -> Result:
    """The run's result. An error is a result too, so that the sweep goes on."""
    versions = {"xilkit": xilkit.__version__, "torch": str(torch.__version__), "python": platform.python_version()}
    try:
        trainer = _trainer(settings, store, device)
        curve = _train(trainer, settings, store)
        run = trainer.finish()
        result: Result = {"status": run.status, "message": run.message}
        result |= {"seconds": round(run.seconds, 2), "device": _device_name(trainer.device), "curve": curve}
        if run.status == "finished":
            result["scores"] = _scores(settings, run, explain)
    except Exception as error:
        result = {"status": "raised", "message": f"{type(error).__name__}: {error}"}
    return result | {"explained": explain, "wr_rule": WR_RULE, "versions": versions}


def _trainer(settings: Settings, store: Store, device: str | None) -> Trainer:
    task = settings.task()
    model = settings.model(task)
    if settings.late:
        earlier = _trainer(settings.before, store, device)
        _train(earlier, settings.before, store)
        if earlier.finish().status != "finished":
            raise ValueError(f"The run without feedback failed. {earlier.run.message}")
        model = earlier.run.model
    # Many steps of a small network are what a CUDA graph is for.
    graph = pick_device(device).type == "cuda" and settings.dataset != ISIC
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All .* masks are empty")
        # No validation curve: nothing is chosen here, and the last epoch counts.
        taught = replace(task, val=task.val[:0]), *usable(settings.feedback(task), settings.strategy())
        return Trainer(model, *taught, seed=settings.seed, preset=settings.training, device=device, cuda_graph=graph)


def _train(trainer: Trainer, settings: Settings, store: Store) -> list[list[float]]:
    """Go on from the checkpoint to the end. Returns the test accuracy after each epoch, as pairs [step, accuracy]."""
    saved = store.read_checkpoint(settings)
    curve = json.loads(saved.pop("curve").tobytes()) if saved else []
    is_of_longer_run = bool(curve) and curve[-1][0] > trainer.total
    if is_of_longer_run:
        curve = []
    elif saved:
        trainer.restore(saved)

    measured, test, saved_at = _measured_steps(settings, trainer), trainer.task.test, time.monotonic()
    if 0 in measured and not curve:
        curve.append([0, round(metrics.accuracy(trainer.run, test), 2)])
    for run in trainer:
        if run.status == "diverged" or run.steps not in measured:
            continue
        curve.append([run.steps, round(metrics.accuracy(run, test), 2)])
        at_end = run.steps == trainer.total and settings.may_be_continued
        if not is_of_longer_run and (at_end or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
            so_far = np.frombuffer(json.dumps(curve).encode(), np.uint8)
            store.write_checkpoint(settings, trainer.checkpoint() | {"curve": so_far})
            saved_at = time.monotonic()
    return curve


def _measured_steps(settings: Settings, trainer: Trainer) -> set[int]:
    """After which steps the curve gets a point: each epoch, or each fifth of a run that counts steps."""
    every = trainer.batches.per_epoch if settings.training.epochs else max(trainer.total // 5, 1)
    steps = {*range(every, trainer.total, every), trainer.total}
    if settings.late and settings.training.steps and settings.dataset != ISIC:
        steps |= {0, 2, 5, 10, 15, 20, 30, 40, 75}  # most of the recovery happens here
    return steps


def _scores(settings: Settings, run: Run, explain: bool) -> dict[str, float]:
    """With the paper's preset, wr is in the authors' form."""
    task, paper = settings.task(), settings.preset == "paper"
    model = placed(run, task.test.x)
    explainers = dict.fromkeys(named(*task.kind.explainers), task.kind.explained)
    if settings.follows_the_script:
        explainers = authors.EXPLAINERS
    scores = answers(task, task.test).of(model)
    if "flip_rate" not in scores:
        scores |= carrying(cue_of(task, None), task, task.test).of(model)
    for each, images in explainers.items() if explain and settings.method != "No decoy" else ():
        sample = explained(task, task.test, images)
        scores |= map_scores(model, sample, each.name, each(model, sample.x), from_minimum=paper)
    if explain:  # like wr, only the main table shows it, and it takes time
        scores["train_accuracy"] = metrics.accuracy(model, task.train)
    if len(task.val):
        scores["val_accuracy"] = metrics.accuracy(model, task.val)
    return {name: round(value, 3) for name, value in scores.items() if not math.isnan(value)}


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        name = next(line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return f"{name}, one thread" if device.type == "cpu" else f"{name}, {device.type}"
