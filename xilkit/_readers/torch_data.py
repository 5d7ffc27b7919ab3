"""A task from a PyTorch Dataset of (image, label) pairs, or of dicts that hold both."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import ConcatDataset, DataLoader, IterableDataset, Subset

from xilkit._readers import arrays
from xilkit._readers.labels import classes_of, plain_label
from xilkit._readers.photos import Size, as_rgb, fitting_size, spread, white_above
from xilkit._readers.splits import divide
from xilkit._util.arrays import as_numpy
from xilkit._util.lazy_images import IN_MEMORY, LazyImages
from xilkit._util.randomness import derive_seed, seeded
from xilkit.task import Task

MAX_STREAMED = 200_000  # items of an iterable set, all of which have to stay in memory
SLOW = 1.5e9  # bytes of images before resizing, and 10 kB more for each. A larger set is read on demand.
QUICK = 5e7  # such bytes; a smaller set is read in half a second
IMAGE_KEYS = ["image", "img", "pixel_values", "x"]
LABEL_KEYS = ["label", "labels", "target", "class", "y"]
DEEP = np.dtype(np.uint16)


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
        first = Source(train, "train")
        sources = [first] if test is None else [first, Source(test, "test", like=first)]
        channels = 1 if all(len(image) == 1 for each in sources for image in each.sample) else 3
        shape = (channels, *fitting_size([image.shape[1:] for image in first.sample], size))
        images = [each.images(shape, lazy) for each in sources]
        labels = [label for each in sources for label in each.labels(numbered_like=first)]

        classes, y = classes_of(labels, "The Dataset", typed=False)
        classes = tuple(first.class_names.get(plain_label(each), each) for each in classes)
        given = [None if row < len(first.data) else "test" for row in range(len(y))]
        names, copies = list(map(str, range(len(y)))), arrays.contents_of(images)
        parts = divide(names, y, validation, test_share, seed, given=given, copies=copies)
        return arrays.task_of(name, classes, images, y, parts, max(first.whites.values()))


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


class Source:
    """A Dataset that has passed the checks. `like` is the training set, if this is the test set.

    sample:      a few of its images, as (C, H, W) arrays
    whites:      the value of a white pixel, for each dtype among those
    class_names: by label; empty if the set does not name its classes
    """

    def __init__(self, data: Any, what: str, like: "Source | None" = None) -> None:
        if isinstance(data, DataLoader):
            raise ValueError(f"{what} is a DataLoader. Pass its .dataset instead.")
        if isinstance(data, str | Mapping) or not (hasattr(data, "__getitem__") or hasattr(data, "__iter__")):
            raise ValueError(f"{what} must be a Dataset of (image, label) pairs, not a {type(data).__name__}.")
        self.what, self.class_names = what, dict[Any, str](enumerate(_class_names(data)))
        can_index = hasattr(data, "__getitem__") and hasattr(data, "__len__") and not isinstance(data, IterableDataset)
        self.data = data if can_index else _collected(data, what)
        if not len(self.data):
            raise ValueError(f"{what} is empty.")
        self._seen: dict[int, Any] = {}  # the label of each item that has been read
        rows = spread(len(self.data), 32)
        self.sample = [self._array(row) for row in rows]
        for row, image in zip(rows, self.sample, strict=True):
            if not np.array_equal(image, self._array(row), equal_nan=True):
                raise ValueError(
                    f"{what} gives another image each time item {row} is read, so masks would not line up with it. "
                    "Leave out random transforms, such as RandomCrop and RandomHorizontalFlip."
                )
        self._bytes = len(self.data) * (10_000 + np.mean([image.nbytes for image in self.sample]))
        dtypes = {image.dtype for image in self.sample}
        self.whites = {each: arrays.white_of([x for x in self.sample if x.dtype == each], what) for each in dtypes}
        if like and DEEP in self.whites:  # a dark test set is not brightened more than the training set
            self.whites[DEEP] = max(self.whites[DEEP], like.whites.get(DEEP, 0))

    def images(self, shape: tuple[int, int, int], lazy: bool | None) -> Tensor:
        """float32 (N, C, H, W)"""
        if lazy is None and self._bytes > SLOW:
            lazy = True
        return LazyImages(partial(self._image, shape), torch.arange(len(self.data)), shape).load(lazy)

    def labels(self, numbered_like: "Source") -> list[Any]:
        """A large set on disk is not read for its labels, if it has a list that agrees with what was seen."""
        count, seen = len(self.data), self._seen
        stored = _stored_labels(self.data) if len(seen) < count and self._bytes > QUICK else []
        labels = [as_numpy(label).tolist() for label in stored]
        if len(labels) != count or any(labels[row] != label for row, label in seen.items()):
            labels = [seen[row] if row in seen else _pair(self.data[row], self.what)[1] for row in range(count)]
        labels = list(map(plain_label, arrays.as_labels(np.array(labels, dtype=object), count, self.what)))
        if not set(labels) <= {*self.class_names, -1}:
            self.class_names = {}
        if not (self.class_names and numbered_like.class_names):
            return labels
        # An ImageFolder that lacks a class numbers the others differently, so names count for more than numbers.
        number = {name: label for label, name in numbered_like.class_names.items()}
        return [number.get(name, name) for name in (self.class_names.get(label, label) for label in labels)]

    def _array(self, row: int) -> np.ndarray:
        image, self._seen[row] = _pair(self.data[row], self.what)
        return _as_array(image, self.what)

    def _image(self, shape: tuple[int, int, int], row: int) -> Tensor:
        """float32 (C, H, W)"""
        array, what = self._array(row), f"Image {row} of {self.what}"
        white = self.whites.get(array.dtype, 255 if array.dtype == np.uint8 else 1)
        if array.dtype == DEEP and white > 1:  # it may use more bits than the sample
            white = max(white, white_above(array.max()))
        image = arrays.scaled(array, white, what)
        if len(image) == 4:  # white goes behind whatever is transparent
            image = image[:3] * image[3] + 1 - image[3]
        if len(image) > shape[0]:
            raise ValueError(f"{what} is in colour, unlike the others. Convert all to RGB, or all to grey.")
        if image.shape[1:] != shape[1:]:
            image = F.interpolate(image[None], shape[1:], mode="bilinear", antialias=True)[0].clamp(0, 1)
        return image.expand(shape).contiguous()


def _collected(data: Any, what: str) -> list[tuple[np.ndarray, Any]]:
    """The items of a set that can only be read from start to end."""
    items, total = [], 0
    for image, label in (_pair(item, what) for item in data):
        items.append((_as_array(image, what).copy(), label))
        total += items[-1][0].nbytes
        if len(items) > MAX_STREAMED or total > IN_MEMORY:
            raise ValueError(
                f"{what} can only be iterated, and is past the limit for that: {MAX_STREAMED:,} images or "
                f"{IN_MEMORY / 1e9:g} GB. Give it __getitem__ and __len__, or take a part with itertools.islice."
            )
    return items


def _pair(item: Any, what: str) -> tuple[Any, Any]:
    """An item's image as it is, and its label as a plain number, string or list."""
    if isinstance(item, Mapping):
        item = [next((item[key] for key in keys if key in item), None) for keys in (IMAGE_KEYS, LABEL_KEYS)]
    if not isinstance(item, tuple | list) or len(item) < 2 or item[0] is None:
        raise ValueError(f"The items of {what} must be (image, label) pairs, or dicts with those two keys.")
    return item[0], as_numpy(item[1]).tolist()


def _as_array(image: Any, what: str) -> np.ndarray:
    """(C, H, W), with the values as they were."""
    if isinstance(image, Image.Image) and image.mode.startswith("I"):
        image = np.asarray(ImageOps.exif_transpose(image)).clip(0, 65535).astype(DEEP)
    elif isinstance(image, Image.Image):
        rgb = as_rgb(ImageOps.exif_transpose(image))
        image = rgb.getchannel(0) if Image.getmodebase(image.mode) == "L" and image.mode != "P" else rgb
    array = as_numpy(image)
    layout = "NHWC" if array.ndim == 3 and array.shape[0] not in arrays.CHANNELS else "NCHW"
    if layout == "NHWC" and array.shape[2] not in arrays.CHANNELS:
        raise ValueError(f"An image of {what} has the shape {array.shape}, but must have 1, 3 or 4 channels.")
    return arrays.channels_first(array[None], layout, what)[0]


def _stored_labels(data: Any) -> list[Any]:
    """The labels, if the set keeps them apart from its images."""
    if isinstance(data, Subset):
        labels = _stored_labels(data.dataset)
        return [labels[int(row)] for row in data.indices if row < len(labels)]
    if isinstance(data, ConcatDataset):
        return [label for part in data.datasets for label in _stored_labels(part)]
    for name in ("targets", "labels", "_labels"):
        if isinstance(stored := getattr(data, name, None), list | np.ndarray | Tensor):
            labels, transform = as_numpy(stored).tolist(), getattr(data, "target_transform", None)
            return list(map(transform, labels)) if transform else labels
    return []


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
    return list(map(str, names)) if len(set(map(str, names))) == len(names) else []
