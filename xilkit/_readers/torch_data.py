"""A task from a PyTorch Dataset of (image, label) pairs, or of dicts that hold both."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset, TensorDataset

from xilkit._readers.arrays import (
    CHANNELS,
    as_labels,
    brightening,
    channels_first,
    contents_of,
    sampled_identity,
    scaled,
    white_of,
)
from xilkit._readers.labels import check_trained, classes_of, plain_label
from xilkit._readers.photos import PATIENCE, Size, as_rgb, fitting_size, loaded, spread, white_above
from xilkit._readers.splits import divide
from xilkit._util import lazy_images
from xilkit._util.arrays import as_numpy
from xilkit._util.randomness import derive_seed, seeded
from xilkit.task import Split, Task

MAX_STREAMED = 200_000  # items of an iterable set, all of which have to stay in memory
SAMPLE = 32  # items that stand for a whole set
IMAGE_KEYS = ["image", "img", "pixel_values", "x"]
LABEL_KEYS = ["label", "labels", "target", "class", "y"]


def from_dataset(
    train: Any,
    test: Any = None,
    *,
    size: int | Size | None = None,
    validation: float = 0.1,
    test_share: float = 0.2,
    lazy: bool | None = None,
    name: str = "dataset",
    seed: int = 0,
) -> Task:
    """A task from a Dataset whose images are PIL images, arrays or tensors: HW, HWC or CHW, 0 to 1 or 0 to 255.

    size:       (H, W), or the longer side; by default 160, or less for small images
    validation: the share of each class of `train` to hold out; so is `test_share`, if there is no `test`
    lazy:       whether images are read only when needed; by default, if there are many
    """
    with _own_randomness(seed):
        source = Source.open(train, "train")
        other = None if test is None else Source.open(test, "test")
        sources, count = [source, other] if other else [source], len(source.labels)
        classes, y = classes_of(source.labels + _test_labels(source, other), "The Dataset", typed=False)
        check_trained(classes, y[:count], "The test set")
        sample = [image for each in sources for image in each.sample]
        channels = 1 if all(len(image) == 1 for image in sample) else 3
        shape = (channels, *fitting_size([image.shape[1:] for image in source.sample], size))
        whites = source.whites
        images = [each.images(shape, lazy, whites) for each in sources]

        names, given = [str(row) for row in range(len(y))], [None] * count + ["test"] * (len(y) - count)
        copies = [key for x in images for key in contents_of(x)]
        train_rows, val_rows, test_rows = divide(names, y, validation, test_share, seed, given=given, copies=copies)
        whole, brightened = Split(images[0], torch.tensor(y[:count])), brightening(max(whites.values()))
        tested = Split(images[1], torch.tensor(y[count:])) if other else whole[test_rows]
        if other and len(test_rows) < len(tested):
            tested = tested[sorted(row - count for row in test_rows)]
        classes, trained = tuple(source.class_names.get(each, each) for each in classes), whole[train_rows]
        identity = sampled_identity(trained, brightened)
        return Task(name, classes, trained, whole[val_rows], tested, identity=identity, brightened=brightened)


@contextmanager
def _own_randomness(seed: int) -> Iterator[None]:
    """A Dataset may draw from any of three global generators, which are put back as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with seeded(seed, "dataset"):
            random.seed(derive_seed(seed, "dataset"))
            np.random.seed(derive_seed(seed, "dataset") % 2**32)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@dataclass(frozen=True)
class Source:
    """A Dataset that has passed the checks. `sample` holds a few of its images as (C, H, W) arrays."""

    data: Any
    what: str
    sample: list[np.ndarray]
    labels: list[Any]
    class_names: dict[str, str]  # by each label, written out; empty if the set does not name them all
    slow: bool

    @classmethod
    def open(cls, data: Any, what: str) -> "Source":
        if isinstance(data, DataLoader):
            raise ValueError(f"{what} is a DataLoader. Pass its .dataset instead.")
        if isinstance(data, str | Mapping) or not (hasattr(data, "__getitem__") or hasattr(data, "__iter__")):
            raise ValueError(f"{what} must be a Dataset of (image, label) pairs, not a {type(data).__name__}.")
        names = _class_names(data)
        if isinstance(data, IterableDataset) or not (hasattr(data, "__getitem__") and hasattr(data, "__len__")):
            data = _collected(data, what)
        if not len(data):
            raise ValueError(f"{what} is empty.")
        rows, sample, seen = spread(len(data), SAMPLE), [], []
        for row in rows:
            image, label = _example(data[row], what)
            if not np.array_equal(image, _example(data[row], what)[0], equal_nan=True):
                raise ValueError(
                    f"{what} gives another image each time item {row} is read, so masks would not line up with it. "
                    "Leave out random transforms, such as RandomCrop and RandomHorizontalFlip."
                )
            sample.append(image)
            seen.append(label)
        bytes_each = np.mean([image.nbytes for image in sample])
        seconds = len(data) * (1e-4 + 1e-8 * float(bytes_each))  # a rough guess at reading it all
        labels = _stored_labels(data) if seconds > 0.5 else None
        if labels is None or len(labels) != len(data) or not _agree([labels[row] for row in rows], seen):
            labels = [_pair(data[row], what)[1] for row in range(len(data))]
        labels = list(map(plain_label, as_labels(_stacked(labels), len(data), what)))
        names_all = len(set(names)) == len(names) and set(labels) <= {*range(len(names)), -1}
        named = {str(label): name for label, name in enumerate(names) if names_all}
        return cls(data, what, sample, labels, named, seconds > PATIENCE)

    @property
    def whites(self) -> dict[np.dtype, float]:
        kinds = {image.dtype for image in self.sample}
        return {kind: white_of([each for each in self.sample if each.dtype == kind], self.what) for kind in kinds}

    def images(self, shape: tuple[int, int, int], lazy: bool | None, in_training: dict[np.dtype, float]) -> Tensor:
        """float32 (N, C, H, W). A dark test set of 16 bits is not brightened more than the training set."""
        whites, deep = self.whites, np.dtype(np.uint16)
        if deep in whites:
            whites[deep] = max(whites[deep], in_training.get(deep, 0))
        read = partial(_read_row, self.data, self.what, shape, whites)
        return loaded(lazy_images.LazyImages(read, torch.arange(len(self.labels)), shape), lazy, slow=self.slow)


def _read_row(data: Any, what: str, shape: tuple[int, int, int], whites: dict[np.dtype, float], row: int) -> Tensor:
    """float32 (C, H, W)"""
    array, _ = _example(data[row], what)
    white = whites.get(array.dtype, 255 if array.dtype == np.uint8 else 1)
    if array.dtype == np.uint16 and white > 1:  # it may use more bits than the sample
        white = max(white, white_above(array.max()))
    image = scaled(array, white, f"Image {row} of {what}")
    if len(image) == 4:  # white goes behind whatever is transparent
        image = image[:3] * image[3] + 1 - image[3]
    if len(image) > shape[0]:
        raise ValueError(f"Image {row} of {what} is in colour, unlike the others. Convert all to RGB, or all to grey.")
    if image.shape[1:] != shape[1:]:
        image = F.interpolate(image[None], shape[1:], mode="bilinear", antialias=True)[0].clamp(0, 1)
    return image.expand(shape).contiguous()


def _collected(data: Any, what: str) -> list[tuple[np.ndarray, Any]]:
    """The items of a set that can only be read from start to end."""
    items, total = [], 0
    for item in data:
        image, label = _example(item, what)
        items.append((image.copy(), label))
        total += image.nbytes
        if len(items) > MAX_STREAMED or total > lazy_images.IN_MEMORY:
            raise ValueError(
                f"{what} can only be iterated, and is past the limit for that: {MAX_STREAMED:,} images or "
                f"{lazy_images.IN_MEMORY / 1e9:g} GB. "
                f"Give it __getitem__ and __len__, or take a part with itertools.islice."
            )
    return items


def _pair(item: Any, what: str) -> tuple[Any, Any]:
    if isinstance(item, Mapping):
        images = [key for key in IMAGE_KEYS if key in item]
        labels = [key for key in LABEL_KEYS if key in item]
        if not images or not labels:
            raise ValueError(f"The items of {what} need the keys 'image' and 'label', but have {list(item)}.")
        return item[images[0]], item[labels[0]]
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise ValueError(f"The items of {what} must be (image, label) pairs, but one is a {type(item).__name__}.")
    return item[0], item[1]


def _example(item: Any, what: str) -> tuple[np.ndarray, Any]:
    """An item's image as (C, H, W), with the values as they were, and its label."""
    image, label = _pair(item, what)
    if isinstance(image, Image.Image) and image.mode.startswith("I"):
        image = np.asarray(ImageOps.exif_transpose(image)).clip(0, 65535).astype(np.uint16)
    elif isinstance(image, Image.Image):
        rgb = as_rgb(ImageOps.exif_transpose(image))
        image = rgb.getchannel(0) if Image.getmodebase(image.mode) == "L" and image.mode != "P" else rgb
    array = as_numpy(image)
    if array.ndim == 3 and array.shape[0] not in CHANNELS and array.shape[2] not in CHANNELS:
        raise ValueError(f"An image of {what} has the shape {array.shape}, but must have 1, 3 or 4 channels.")
    layout = "NHWC" if array.ndim == 3 and array.shape[0] not in CHANNELS else "NCHW"
    return channels_first(array[None], layout, what)[0], label


def _stored_labels(data: Any) -> list[Any] | None:
    """The labels, if the set keeps them apart from its images."""
    if isinstance(data, Subset):
        labels = _stored_labels(data.dataset)
        return None if labels is None else [labels[int(row)] for row in data.indices]
    if isinstance(data, ConcatDataset):
        parts = [_stored_labels(part) for part in data.datasets]
        return None if None in parts else [label for part in parts for label in part or []]
    if isinstance(data, TensorDataset):
        return data.tensors[1].tolist()
    for name in ("targets", "labels", "_labels"):
        stored = getattr(data, name, None)
        if isinstance(stored, list | np.ndarray | Tensor):
            labels, transform = as_numpy(stored).tolist(), getattr(data, "target_transform", None)
            return [transform(label) for label in labels] if transform else labels
    return None


def _stacked(labels: Sequence[Any]) -> np.ndarray:
    """(N,) or (N, K), with each label of the type that it had."""
    return np.array([as_numpy(label).tolist() for label in labels], dtype=object)


def _agree(stored: Sequence[Any], seen: Sequence[Any]) -> bool:
    return _stacked(stored).tolist() == _stacked(seen).tolist()


def _class_names(data: Any) -> list[str]:
    """The names of the labels 0, 1, ..., or none if the set may have given the numbers another meaning."""
    if isinstance(data, Subset):
        return _class_names(data.dataset)
    if isinstance(data, ConcatDataset):
        first, *others = map(_class_names, data.datasets)
        return first if all(names == first for names in others) else []
    names = getattr(data, "classes", None)
    if not isinstance(names, list | tuple) or getattr(data, "target_transform", None):
        return []
    return [str(name) for name in names]


def _test_labels(train: Source, test: Source | None) -> list[Any]:
    """An ImageFolder that lacks a class numbers the others differently, so names count for more than numbers."""
    if test is None:
        return []
    if not (train.class_names and test.class_names):
        return test.labels
    label_of = {name: int(label) for label, name in train.class_names.items()}
    test_names = [test.class_names.get(str(label), label) for label in test.labels]
    return [label_of.get(name, name) for name in test_names]
