"""Carry out one run: train, with checkpoints, and score."""

import json
import math
import platform
import time
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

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
from xilkit.task import Task
from xilkit.training import Run, Trainer

CHECKPOINT = ".checkpoint.npz"
CHECKPOINT_SECONDS = 5  # at an epoch's end, if the last one is at least this old


@one_thread()  # the order of sums, and so the result, would depend on the number of threads
def carry_out(settings: Settings, store: Store, device: str | None, explain: bool) -> Result:
    """The run's result. An error is a result too, so that the sweep goes on."""
    versions = {"xilkit": xilkit.__version__, "torch": str(torch.__version__), "python": platform.python_version()}
    try:
        trainer, curve = _train(settings, store, device)
        run = trainer.finish()
        result: Result = {"status": run.status, "message": run.message}
        result |= {"seconds": round(run.seconds, 2), "device": _device_name(trainer.device), "curve": curve}
        if run.status == "finished":
            result["scores"] = _scores(settings, run, explain)
    except Exception as error:
        result = {"status": "raised", "message": f"{type(error).__name__}: {error}"}
    return result | {"explained": explain, "wr_rule": WR_RULE, "versions": versions}


def _train(settings: Settings, store: Store, device: str | None) -> tuple[Trainer, list[list[float]]]:
    """The trainer at its end, and the test accuracy after each epoch, as pairs [step, accuracy]."""
    task = _task(settings)
    model = settings.model(task)
    if settings.late:
        before = _train(settings.before, store, device)[0].finish()
        if before.status != "finished":
            raise ValueError(f"The run without feedback failed. {before.message}")
        model = before.model
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All .* masks are empty")
        # No validation curve: nothing is chosen here, and the last epoch counts.
        taught = replace(task, val=task.val[:0]), *usable(settings.feedback(task), settings.strategy())
        # Many steps of a small network are what a CUDA graph is for.
        graph = pick_device(device).type == "cuda" and settings.dataset != ISIC
        options: dict[str, Any] = {
            "seed": settings.seed,
            "preset": settings.training,
            "device": device,
            "cuda_graph": graph,
        }
        trainer = Trainer(model, *taught, **options)
    curve, is_ours = [], True
    saved = store.read_arrays(settings.resumable, CHECKPOINT)
    if saved:
        so_far = json.loads(saved.pop("curve").tobytes())
        is_ours = so_far[-1][0] <= trainer.total  # or else it belongs to a longer run
        if is_ours:
            curve = so_far
            trainer.restore(saved)

    measured = _measured_steps(settings, trainer)
    if 0 in measured and not curve:
        curve.append([0, round(metrics.accuracy(trainer.run, task.test), 2)])
    saved_at = time.monotonic()
    for run in trainer:
        if run.status == "diverged" or run.steps not in measured:
            continue
        curve.append([run.steps, round(metrics.accuracy(run, task.test), 2)])
        at_end = run.steps == trainer.total and _is_continued(settings)
        if is_ours and (at_end or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
            arrays = trainer.checkpoint() | {"curve": np.frombuffer(json.dumps(curve).encode(), np.uint8)}
            with suppress(OSError):  # a worker on another machine may not have this folder
                store.write_arrays(settings.resumable, CHECKPOINT, arrays)
            saved_at = time.monotonic()
    return trainer, curve


def _measured_steps(settings: Settings, trainer: Trainer) -> set[int]:
    """After which steps the curve gets a point: each epoch, or each fifth of a run that counts steps."""
    every = trainer.batches.per_epoch if settings.training.epochs else max(trainer.total // 5, 1)
    steps = {*range(every, trainer.total, every), trainer.total}
    if settings.late and settings.training.steps and settings.dataset != ISIC:
        steps |= {0, 2, 5, 10, 15, 20, 30, 40, 75}  # most of the recovery happens here
    return steps


def epochs_done(settings: Settings, store: Store) -> int:
    """By its checkpoint, so that the command can follow a worker in another process."""
    try:
        with open(store.path(settings.resumable, CHECKPOINT), "rb") as file, np.load(file) as arrays:
            return len(json.loads(arrays["curve"].tobytes()))
    except Exception:  # there is none yet; and the worker names one that is damaged
        return 0


def _is_continued(settings: Settings) -> bool:
    """Whether the last checkpoint may serve a late run, or a longer one."""
    return not settings.late and (settings.method == "Vanilla" or not settings.training.decay)


def tidy_up(settings: Settings, store: Store) -> None:
    if not _is_continued(settings):
        store.path(settings.resumable, CHECKPOINT).unlink(missing_ok=True)


def _task(settings: Settings) -> Task:
    return settings.task().without_decoy() if settings.method == "No decoy" else settings.task()


def _scores(settings: Settings, run: Run, explain: bool) -> dict[str, float]:
    """With the paper's preset, wr is in the authors' form."""
    task, paper = _task(settings), settings.preset == "paper"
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
