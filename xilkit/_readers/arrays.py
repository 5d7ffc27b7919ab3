"""A task from arrays, in whichever of the usual forms they come."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from xilkit._readers.labels import check_trained, classes_of
from xilkit._readers.photos import spread, white_above
from xilkit._readers.splits import without_leaks
from xilkit._util import lazy_images
from xilkit._util.arrays import as_numpy
from xilkit._util.checks import number, one_of
from xilkit._util.lazy_images import LazyImages
from xilkit._util.randomness import generator
from xilkit.task import Split, Task

CHANNELS = (1, 3, 4)
OVERSHOOT = 0.25  # how far resizing may push a pixel out of its range, as a share of that range


def channels_first(x: Any, layout: str | None, what: str) -> np.ndarray:
    """NHW, NHWC or NCHW -> a view (N, C, H, W). Nothing is read, if the array is mapped from a file."""
    try:
        array = as_numpy(x)
    except ValueError:
        raise ValueError(f"The images of {what} differ in size. Resize them to one size first.") from None
    if array.ndim not in (3, 4) or array.dtype.kind not in "buif" or not array.size:
        raise ValueError(
            f"{what} must hold images as (N, H, W), (N, H, W, C) or (N, C, H, W) numbers, "
            f"but it is {array.dtype} of shape {array.shape}."
        )
    if array.ndim == 3:
        return array[:, None]
    if not layout:
        first, last = array.shape[1] in CHANNELS, array.shape[3] in CHANNELS
        if first == last:
            raise ValueError(f"Which axis of {what}, {array.shape}, has the channels? Pass layout='NCHW' or 'NHWC'.")
        layout = "NCHW" if first else "NHWC"
    return array if one_of("layout", layout, ["NCHW", "NHWC"]) == "NCHW" else array.transpose(0, 3, 1, 2)


def white_of(arrays: Sequence[np.ndarray], what: str) -> float:
    """The value of a white pixel. Resizing can overshoot a range a little, which is then clipped."""
    low, high = float(np.min([a.min() for a in arrays])), float(np.max([a.max() for a in arrays]))
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ValueError(f"{what} holds NaN or infinite values.")
    if arrays[0].dtype in (np.uint8, np.uint16) and high > 1:
        return white_above(high)
    for white, darkest_peak in ((1, 0), (255, 32)):
        if -OVERSHOOT * white <= low and darkest_peak <= high <= (1 + OVERSHOOT) * white:
            return white
    raise ValueError(
        f"{what} runs from {low:g} to {high:g}. Give pixels from 0 to 1 or from 0 to 255, "
        "and leave any normalisation to the model's first layer."
    )


def scaled(array: np.ndarray, white: float, what: str) -> Tensor:
    """float32 in [0, 1], of the same shape. The range is checked again, since `white` may come from a sample."""
    values = np.array(array, dtype=np.float32, order="C")
    low, high = values.min(), values.max()
    if not -OVERSHOOT * white <= low <= high <= (1 + OVERSHOOT) * white:
        raise ValueError(f"{what} runs from {low:g} to {high:g}, but the other images from 0 to {white:g}.")
    values /= white
    return torch.from_numpy(values.clip(0, 1, out=values))


def _pixels(x: Any, array: np.ndarray, what: str, least: float = 0) -> tuple[Tensor, float]:
    """float32 (N, C, H, W) in [0, 1], and the value that counts as white, which is at least `least`."""
    on_disk = isinstance(x, np.memmap) and 4 * x.size > lazy_images.IN_MEMORY
    white = max(least, white_of([array[row] for row in spread(len(array))] if on_disk else [array], what))
    images = LazyImages(partial(_read_row, array, white, what), torch.arange(len(x)), array.shape[1:])
    return cast(Tensor, images) if on_disk else scaled(array, white, what), white


def _read_row(array: np.ndarray, white: float, what: str, row: int) -> Tensor:
    return scaled(array[row], white, f"Image {row} of {what}")


def contents_of(sets: Sequence[Tensor]) -> list[int | None]:
    """A key for each image, which its copies share. Images that stay on disk would take too long, and get none."""
    keys: list[int | None] = []
    for x in sets:
        keys += [None] * len(x) if isinstance(x, LazyImages) else [hash(image.tobytes()) for image in x.numpy()]
    return keys


def as_labels(y: Any, count: int, what: str) -> list[Any]:
    array = as_numpy(y)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        array = array.argmax(1)
    if array.shape != (count,):
        raise ValueError(f"{what} must have one label for each of {count} images, but has shape {array.shape}.")
    labels = array.tolist()
    for row, label in enumerate(labels):
        if not isinstance(label, str | bytes | int | float) or label != label:  # NaN is unequal to itself
            raise ValueError(f"{what} has no label in row {row}.")
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(f"{what} has {label} in row {row}, which is not a class.")
    return labels


def from_arrays(
    x_train: Any,
    y_train: Any,
    x_test: Any,
    y_test: Any,
    *,
    validation: float = 0.0,
    layout: str | None = None,
    name: str = "arrays",
    seed: int = 0,
) -> Task:
    """A task from NumPy arrays or tensors.

    Images may be NHW, NHWC or NCHW, from 0 to 1 or 0 to 255. Labels may be numbers from any start, strings
    or one-hot rows; `task.classes` lists them in sorted order. `validation` is the share of the training
    images to hold out; with none held out, image i of `x_train` is image i of `task.train`.
    An np.memmap that would take over 1 GB as float32 stays on disk, and is read as it is needed.
    """
    train, test = channels_first(x_train, layout, "x_train"), channels_first(x_test, layout, "x_test")
    if train.shape[1:] != test.shape[1:]:
        raise ValueError(f"Training images are {tuple(train.shape[1:])}, test images {tuple(test.shape[1:])}.")
    labels = as_labels(y_train, len(train), "y_train") + as_labels(y_test, len(test), "y_test")
    classes, y = classes_of(labels, "y_train with y_test", typed=False)
    images, white = _pixels(x_train, train, "x_train")
    # 16 bits have one scale, or a dark test set would be brightened.
    tested, _ = _pixels(x_test, test, "x_test", least=white if train.dtype == test.dtype == np.uint16 else 0)

    held_out = round(number("validation", validation, most=0.5) * len(train))
    order = torch.randperm(len(train), generator=generator(seed, "validation")).tolist()
    parts = [sorted(order[held_out:]), order[:held_out], list(range(len(train), len(y)))]
    return task_of(name, classes, [images, tested], y, without_leaks(parts, contents_of([images, tested])), white)


def task_of(
    name: str, classes: tuple[str, ...], sets: Sequence[Tensor], y: list[int], parts: list[list[int]], white: float
) -> Task:
    """`sets` are the training images and perhaps the test images. `y` and the rows in `parts` run through both."""
    count, (train_rows, val_rows, test_rows) = len(sets[0]), parts
    check_trained(classes, y[:count], "The test set")
    whole = Split(sets[0], torch.tensor(y[:count]))
    train, val = _rows_of(whole, train_rows), whole[val_rows]
    if len(sets) == 1:
        test = whole[test_rows]
    else:
        test = _rows_of(Split(sets[1], torch.tensor(y[count:])), sorted(row - count for row in test_rows))
    brightened, identity = 65535 / white if white > 255 else 1, None
    if isinstance(train.x, LazyImages):  # all its pixels would take too long, so a few images stand for them
        digest = hashlib.sha256(train.y.numpy().tobytes())
        for row in spread(len(train), 32):
            digest.update((train.x[row] / brightened * 255).round().byte().numpy().tobytes())
        identity = digest.hexdigest()
    return Task(name, classes, train, val, test, identity=identity, brightened=brightened)


def _rows_of(split: Split, rows: list[int]) -> Split:
    return split if rows == list(range(len(split))) else split[rows]  # a copy would double the memory
