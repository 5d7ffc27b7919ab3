"""One rule keeps the Lab's figures true: each is stored with a fingerprint of all that it was computed from, and it
counts only while that fingerprint is today's. What no longer counts is made again, or else marked.

    a trained model  rests on the training and validation data, and on the network
    a row's scores   on the test data, the network and xilkit's code
    a row's maps     on those, and on the explainer

Your own code has no fingerprint, since it can read any variable. So scores that rest on it count in one Lab only.
"""

import hashlib
import uuid
from collections.abc import Iterator
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from xilkit._engine.classifier import Classifier
from xilkit._engine.frozen_cache import is_patched
from xilkit._util.lazy_images import LazyImages
from xilkit.documents import Documents
from xilkit.explain import Explainer
from xilkit.metrics.scores import explained
from xilkit.task import Split, Task

LIBRARIES = ("xilkit", "torch", "torchvision", "timm", "transformers")
READ = 8  # of images that are not in memory, this many are read; of the others, only their files' sizes and dates


class Basis:
    def __init__(self, task: Task, model: nn.Module) -> None:
        self.test = task.test.at_most(task.kind.lab_tested)
        self.sample = explained(task, self.test)
        self._this_lab = uuid.uuid4().hex
        is_own_network = any(_is_own(type(layer)) or is_patched(layer) for layer in model.modules())
        network = [repr(model), [weight.requires_grad for weight in model.parameters()]]
        if is_own_network:  # training is too dear to repeat in each Lab, so an edited `forward` has to show here
            network.append(Classifier(model, task.train.x).logits(task.train.x[:4]).cpu().round(decimals=3).tolist())

        labelled = [Split(split.x, split.y, names=split.names) for split in (task.train, task.val)]
        self.training = _fingerprint(network, *(_of_split(task, split) for split in labelled))
        own_code = self._this_lab if is_own_network or _is_own(type(task)) else ""
        tested = [_of_split(task, split) for split in (self.test, self.sample)]
        self.predictions = _fingerprint(network, type(task).__name__, *tested, _our_code(), own_code)

    def maps(self, explainer: Explainer) -> str:
        is_plain = all(isinstance(option, str | int | float | None) for option in explainer.options.values())
        made_by = explainer.function.__name__ if is_plain and not _is_own(explainer.function) else self._this_lab
        return _fingerprint(self.predictions, made_by, explainer.options if is_plain else "")


def _is_own(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).partition(".")[0] not in LIBRARIES


def _fingerprint(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@cache
def _our_code() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return _fingerprint(*(hashlib.sha256(source.read_bytes()).digest() for source in sources))


def _of_split(task: Task, split: Split) -> str:
    digest = hashlib.sha256()
    for column in fields(split):
        for tensor in _tensors(getattr(split, column.name)):
            digest.update(f"{column.name} {tuple(tensor.shape)}".encode())
            digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    if isinstance(split.x, LazyImages) and task.folder:
        files = [task.folder / name for name in split.names or ()]
        stats = [file.stat() for file in files if file.exists()]
        digest.update(ascii([(stat.st_size, stat.st_mtime_ns) for stat in stats]).encode())
    return digest.hexdigest()


def _tensors(column: Any) -> Iterator[Tensor]:
    if isinstance(column, Documents):
        yield from vars(column.packed()).values()
    elif isinstance(column, LazyImages):
        count = min(READ, len(column))
        yield column[torch.arange(count) * len(column) // max(count, 1)]
    elif isinstance(column, Tensor):
        yield column
