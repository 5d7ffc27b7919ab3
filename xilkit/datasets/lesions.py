"""Skin lesions from the International Skin Imaging Collaboration, with the stickers that only benign ones have."""

import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast
from zipfile import BadZipFile

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from xilkit._readers import isic_files
from xilkit._readers.download import data_folders
from xilkit._readers.folders import file_keys
from xilkit._readers.isic_files import Lesion
from xilkit._readers.masks import read_mask
from xilkit._readers.photos import load_photos, read_photo, usual_size
from xilkit._readers.splits import Keys, divide
from xilkit._util.files import PathLike, cache_folder, replacing
from xilkit._util.lazy_images import LazyImages
from xilkit._util.randomness import derive_seed
from xilkit.task import Split, Task

BENIGN, MALIGNANT = range(2)
SEARCHED = (144, 192)  # the size at which stickers are looked for
NO_DATA = """The skin images are not here, and they do not come with xilkit. Do one of these:
  - run xk.datasets.download_isic() once, which fetches 1,200 small images from the ISIC Archive;
  - pass the folder of `isic image download`, or of the 2019 challenge, as xk.datasets.isic(folder)."""


@dataclass(frozen=True, eq=False, repr=False)
class LesionTask(Task):
    """`shortcut` has the machine-made sticker masks, and `object` the lesions' outlines if the folder has them."""

    @property
    def test_p(self) -> Split:
        """The benign test images with a sticker (a "patch"), and all malignant ones."""
        return self.test[self.subsets(self.test)["p"]]

    @property
    def test_np(self) -> Split:
        """The benign test images with no patch, and the same malignant ones."""
        return self.test[self.subsets(self.test)["np"]]

    @property
    def with_stickers(self) -> list[int]:
        """The training images in which a sticker was found."""
        rows = (cast(Tensor, self.train.suggests) == BENIGN).nonzero()[:, 0].tolist()
        return [row for row in rows if cast(Tensor, self.train.shortcut)[row].any()]

    def subsets(self, split: Split) -> dict[str, Tensor]:
        patch, malignant = cast(Tensor, split.suggests) == BENIGN, split.y == MALIGNANT
        return {"p": patch | malignant, "np": ~patch | malignant}


def isic(
    folder: PathLike | None = None,
    *,
    size: int | tuple[int, int] = 160,
    lazy: bool | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> LesionTask:
    """Tell benign skin lesions from malignant ones. `seed` splits them 70/10/20 for training, validation and test.

    folder:   from `download_isic`, `isic image download` or the 2019 challenge. By default, `isic` or
              `isic_sample` in XILKIT_DATA, or else the download in the cache.
    size:     the longer side, or (height, width); the paper has (299, 299)
    encoding: of the folder's CSV files, such as "cp1250"; by default it is guessed
    """
    root = _default_folder() if folder is None else Path(folder).expanduser().absolute()
    lesions = isic_files.read(root, encoding)
    shape = usual_size([root / lesion.name for lesion in lesions], size)
    stickers = _stickers(root, lesions)
    has_patch = [
        bool(mask.any()) if lesion.has_patch is None else lesion.has_patch
        for lesion, mask in zip(lesions, stickers, strict=True)
    ]
    has_outlines = any(lesion.outline for lesion in lesions)

    def sticker_mask(row: int) -> Tensor:
        return torch.from_numpy(np.unpackbits(stickers[row]).reshape(1, *SEARCHED) > 0)

    def lesion_mask(row: int) -> Tensor:
        outline = lesions[row].outline
        return torch.zeros(1, 1, 1, dtype=torch.bool) if outline is None else read_mask(outline, "light")

    def split(rows: list[int]) -> Split:
        chosen = [lesions[row] for row in rows]
        x = load_photos([root / lesion.name for lesion in chosen], shape, lazy)
        return Split(
            x=x,
            y=torch.tensor([lesion.malignant for lesion in chosen], dtype=torch.long),
            shortcut=_masks(sticker_mask, rows, shape, isinstance(x, LazyImages)),
            object=_masks(lesion_mask, rows, shape, isinstance(x, LazyImages)) if has_outlines else None,
            suggests=torch.tensor([BENIGN if has_patch[row] else -1 for row in rows], dtype=torch.long),
            names=tuple(lesion.name for lesion in chosen),
        )

    train, val, test = map(split, _divide(root, lesions, has_patch, seed))
    identity = "\n".join(Path(name).stem for name in train.names or ())
    return LesionTask(
        "isic", ("benign", "malignant"), train, val, test, folder=root, identity=identity, teacher="machine-made"
    )


def _default_folder() -> Path:
    for place in (folder / name for folder in data_folders() for name in ("isic", "isic_sample")):
        if any(place.glob("*.csv")):
            return place.absolute()
    raise FileNotFoundError(NO_DATA)


def _divide(root: Path, lesions: list[Lesion], has_patch: list[bool], seed: int) -> list[list[int]]:
    """Photographs of one lesion or patient stay together, or the test would hold near copies of training images."""
    strata = [(lesion.malignant, patch) for lesion, patch in zip(lesions, has_patch, strict=True)]
    ids, files = [lesion.lesion_id for lesion in lesions], [root / lesion.name for lesion in lesions]
    groups: dict[str, Keys] = {"lesion": ids, "patient": [lesion.patient_id for lesion in lesions]}
    copies = file_keys(files, [file.stat().st_size for file in files])
    return divide(ids, strata, 0.1, 0.2, seed, copies=copies, groups=groups)


def _stickers(root: Path, lesions: list[Lesion]) -> np.ndarray:
    """uint8 (N, bytes): each image's mask as packed bits. The search takes 20 ms an image, so it is cached."""
    from xilkit.datasets import stickers

    searched = [row for row, lesion in enumerate(lesions) if lesion.has_patch is not False]
    files = [f"{row} {lesions[row].name} {(root / lesions[row].name).stat().st_size}" for row in searched]
    key = derive_seed(Path(stickers.__file__).read_text(encoding="utf-8"), len(lesions), ascii(files))
    path = cache_folder() / f"stickers-{key:x}.npz"
    with suppress(OSError, ValueError, EOFError, KeyError, BadZipFile, zlib.error), np.load(path) as file:
        return file["masks"]
    masks = np.zeros((len(lesions), math.prod(SEARCHED) // 8), dtype=np.uint8)
    for row in tqdm(searched, desc="Finding stickers", delay=5, leave=False):
        masks[row] = np.packbits(stickers.find_stickers(read_photo(root / lesions[row].name, SEARCHED)).numpy())
    with suppress(OSError), replacing(path) as file:
        np.savez_compressed(file, masks=masks)
    return masks


def _masks(read: Callable[[int], Tensor], rows: list[int], shape: tuple[int, int], lazy: bool) -> Tensor:
    """bool (N, 1, H, W), from masks (1, h, w) of any size."""

    def resized(row: int) -> Tensor:
        return F.interpolate(read(row)[None].float(), shape, mode="bilinear", antialias=True)[0] > 0.5

    return LazyImages(resized, torch.tensor(rows, dtype=torch.long), (1, *shape), torch.bool).load(lazy)
