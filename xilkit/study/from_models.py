"""A study of two models' explanations, made as Strout et al. made theirs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from xilkit._util.checks import whole_number
from xilkit._util.files import PathLike
from xilkit.explain import Explainer, contribution, sentence_weights, top_sentences
from xilkit.explain.sentences import TOP
from xilkit.metrics import predict
from xilkit.study.design import Pair, write_study
from xilkit.task import Task


def make(
    runs: Mapping[str, Any],
    task: Task,
    folder: PathLike,
    *,
    explainer: Explainer = sentence_weights,
    items: int | None = None,
    gold: int = 2,
    per_judge: int | None = None,
    seed: int = 0,
) -> Path:
    """Write `study.json` for the judges and `key.json` for you, from the test documents that both models get right.

    runs:  two models or Runs by name. None in place of one stands for three random sentences.
    items: at most this many documents; a class of n judges can decide about n × per_judge / 3
    gold:  questions with a known answer, from validation documents: rationales against sentences that are none
    """
    if not isinstance(runs, Mapping) or len(runs) != 2 or all(run is None for run in runs.values()):
        raise ValueError(
            'Give two runs by name, such as {"RA-CNN": ra, "AT-CNN": at} or {"AT-CNN": at, "random": None}.'
        )
    if not task.kind.is_text:
        raise ValueError("A study compares sentences, so it needs a task of text.")
    test: Any = task.test
    usable = test.x.present.flatten(1).sum(dim=1) > TOP  # or both sides would highlight everything
    for run in filter(None, runs.values()):
        usable &= predict(run, test.x) == test.y
    most = None if items is None else whole_number("items", items, 1)
    test = test[usable.nonzero()[:most, 0]]
    if not len(test):
        raise ValueError(f"No test document of more than {TOP} sentences is classified correctly by both models.")
    first, second = (
        top_sentences(torch.zeros(test.x.shape) if run is None else explainer(run, test.x), test.x)
        for run in runs.values()
    )
    known = list(_gold_pairs(task, whole_number("gold", gold), next(filter(None, runs.values()))))
    names: Any = tuple(runs)
    return write_study(folder, names, list(_pairs(task, test, first, second)), known, per_judge=per_judge, seed=seed)


def _pairs(task: Task, split: Any, first: Tensor, second: Tensor) -> Iterator[Pair]:
    for row, label in enumerate(split.y.tolist()):
        one, other = (tuple(mask[row].flatten().nonzero()[:, 0].tolist()) for mask in (first, second))
        yield Pair(tuple(split.x.text(row)), task.classes[label], one, other)


def _gold_pairs(task: Task, count: int, run: Any) -> Iterator[Pair]:
    """The clearest cases: rationales that a model also finds strong, against other sentences that it finds idle."""
    if not count:
        return
    val: Any = task.val
    marked = torch.zeros(val.x.shape, dtype=torch.bool) if val.object is None else val.object
    rest = val.x.present & ~marked
    enough = (marked.flatten(1).sum(dim=1) >= TOP) & (rest.flatten(1).sum(dim=1) >= TOP)
    if enough.sum() < count:
        raise ValueError(f"Gold questions need {count} validation documents with {TOP} rationales. Pass gold=0.")
    strength = contribution(run, val.x, val.y)
    good, idle = top_sentences(strength, val.x.keeping(marked)), top_sentences(-strength.abs(), val.x.keeping(rest))
    rows = (strength * good).flatten(1).sum(dim=1).masked_fill(~enough, -torch.inf).topk(count).indices
    yield from _pairs(task, val[rows], good[rows], idle[rows])
