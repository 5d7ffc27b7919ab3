"""Images that stay on disk until they are needed."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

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
        if not chosen.rows.ndim:
            return self.read(int(chosen.rows)).to(self.device)
        if chosen.nbytes > AT_ONCE:
            raise ValueError(
                f"{len(chosen):,} images would take {chosen.nbytes / 1e9:.1f} GB, and the limit for one read is "
                f"{AT_ONCE / 1e9:.0f} GB. Take them in slices, such as x[:100]."
            )
        images = torch.empty(chosen.shape, dtype=self.dtype)
        for place, row in enumerate(chosen.rows.tolist()):
            images[place] = self.read(row)
        return images.to(self.device)

    def subset(self, rows: Any) -> "LazyImages":
        """Like indexing, but nothing is read."""
        return replace(self, rows=self.rows[rows.cpu() if isinstance(rows, Tensor) else rows])

    def to(self, device: torch.device) -> "LazyImages":
        """For training, which asks for the few annotated images again and again."""
        keep = max(1, IN_MEMORY // 10 // (math.prod(self.each) * self.dtype.itemsize))
        return replace(self, device=device, read=lru_cache(keep)(self.read))

    def __repr__(self) -> str:
        return f"Lazy({len(self):,} of {'×'.join(map(str, self.each))}, read when indexed)"
