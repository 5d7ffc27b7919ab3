"""Images that stay on disk until they are needed."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import torch
from torch import Tensor

from xilkit._util.devices import CPU

IN_MEMORY = 1_000_000_000  # bytes; a larger set is read lazily
AT_ONCE = 4 * IN_MEMORY


@dataclass(frozen=True, eq=False, repr=False)
class LazyImages:
    """Stands in for a tensor (N, C, H, W). `x[rows]` reads those images, and is a real tensor.

    read: an image's number -> (C, H, W)
    rows: int64 (N,), the numbers of the images
    """

    read: Callable[[int], Tensor]
    rows: Tensor
    each: tuple[int, ...]
    dtype: torch.dtype = torch.float32
    device: torch.device = CPU

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self.rows), *self.each])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.shape.numel() * self.dtype.itemsize

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> Tensor:
        if isinstance(rows, tuple):
            images = self[rows[0]]
            return images[(slice(None),) * (images.ndim == self.ndim) + rows[1:]]
        chosen = self.subset(rows)
        return (chosen.load(lazy=False) if chosen.rows.ndim else self.read(int(chosen.rows))).to(self.device)

    def load(self, lazy: bool | None, threads: int = 1) -> Tensor:
        """(N, C, H, W): the images in memory, or else this stand-in if that is asked for or they are too many."""
        if lazy or (lazy is None and self.nbytes > IN_MEMORY):
            return cast(Tensor, self)
        if self.nbytes > AT_ONCE:
            raise ValueError(
                f"{len(self):,} images would take {self.nbytes / 1e9:.1f} GB, and the limit is {AT_ONCE / 1e9:.0f} GB. "
                "Leave them on disk with lazy=True, and take them in slices, such as x[:100]."
            )
        images = torch.empty(self.shape, dtype=self.dtype)
        with ThreadPoolExecutor(threads) as pool:
            map_rows = pool.map if threads > 1 else map  # a user's Dataset may work only in the thread that made it
            for place, image in enumerate(map_rows(self.read, self.rows.tolist())):
                images.numpy()[place] = image.numpy(force=True)  # PyTorch would start threads of its own for each copy
        return images

    def subset(self, rows: Any) -> "LazyImages":
        """Like indexing, but nothing is read."""
        return replace(self, rows=self.rows[rows.cpu() if isinstance(rows, Tensor) else rows])

    def to(self, device: torch.device) -> "LazyImages":
        """For training, which asks for the few annotated images again and again."""
        keep = max(1, IN_MEMORY // 10 // (math.prod(self.each) * self.dtype.itemsize))
        return replace(self, device=device, read=lru_cache(keep)(self.read))

    def __repr__(self) -> str:
        return f"Lazy({len(self):,} of {'×'.join(map(str, self.each))}, read when indexed)"
