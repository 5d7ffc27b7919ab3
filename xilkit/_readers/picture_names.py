"""Which picture a mask from another tool belongs to, and whether it fits."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from xilkit._readers.names import SUFFIX, Names, has_hash, stem_of
from xilkit._readers.photos import upright_size
from xilkit._util.words import folded
from xilkit.task import Task

MASK_ENDING = re.compile(r"[-_. ](masks?|segmentation|seg|labels?|gt)$", re.IGNORECASE)


class PictureNames(Names):
    """A task's pictures by the names that masks may give them. Those for training come first."""

    def __init__(self, task: Task) -> None:
        self.task, self.shape = task, task.shape[1:]
        self.names = [str(index) for index in range(len(task.train))]
        if task.train.names is not None:
            self.names = [*task.train.names, *(task.val.names or ()), *(task.test.names or ())]
        super().__init__(self.names)
        if task.train.names is None:  # or a date, as in 20230105_12, would pass for a hash before the index
            self._by_words = {}
        self._stems = Counter(folded(stem_of(name)) for name in self.names)
        self._index = {name: index for index, name in reversed(list(enumerate(self.names)))}
        self._hashed: dict[str, str] = {}  # a picture -> the name with a hash that was matched to it

    def has(self, stem: str) -> bool:
        return folded(stem) in self._stems or folded(MASK_ENDING.sub("", stem)) in self._stems

    def without_ending(self, stem: str) -> str:
        """A mask picture called wine_label belongs to the picture wine, unless a picture has that whole name."""
        return stem if self.matches(stem, is_elsewhere=True) else MASK_ENDING.sub("", stem)

    def mask_name(self, index: int) -> str:
        name = self.names[index]
        return stem_of(name) if self._stems[folded(stem_of(name))] == 1 else name

    def find(self, name: str, where: object) -> int:
        """The place in `names` of the one picture that is meant."""
        matches = self.matches(name, is_elsewhere=True)
        if not matches:
            raise ValueError(
                f"{where} matches no picture of the task, whose names are such as {self.names[0]!r}. "
                "Rename it or take it out."
            )
        if len(matches) > 1:
            raise ValueError(
                f"{where} matches {len(matches):,} pictures, such as {matches[0]} and {matches[1]}. "
                "Give it the whole name of one, with its folders. A mask picture adds .png to that."
            )
        # Augmented copies differ only in their hashes, and their masks are flipped, turned or cropped.
        stem = SUFFIX.sub("", name.replace("\\", "/").rpartition("/")[2])
        if has_hash(stem) and self._hashed.setdefault(matches[0], stem) != stem:
            raise ValueError(
                f"{where} and {self._hashed[matches[0]]} both fit the picture {matches[0]}. If they are augmented "
                "copies, their masks do not lie where the picture's do. Export again without augmentation."
            )
        return self._index[matches[0]]

    def file(self, index: int) -> Path | None:
        return self.task.folder / self.names[index] if self.task.folder and self.task.train.names else None

    def size(self, index: int) -> tuple[int, int]:
        """(H, W) of the upright original."""
        return upright_size(file) if (file := self.file(index)) else self.shape

    def check_size(self, index: int, size: tuple[int, ...], where: object) -> None:
        (height, width), (full_height, full_width) = size, self.size(index)
        is_turned = height != width and (width, height) == (full_height, full_width)
        is_scaled = abs(height * full_width - width * full_height) <= max(full_height, full_width)  # up to rounding
        if is_turned or not (is_scaled or size == self.shape):
            raise ValueError(
                f"{where} is {width}×{height}, but the picture {self.names[index]} is {full_width}×{full_height}. "
                "A mask must cover the whole picture, at any scale or at the task's size. "
                "If the sides are swapped, the tool has ignored the picture's EXIF rotation."
            )

    def check_same_images(self, note: dict[str, Any], file: Path) -> None:
        if "fingerprint" in note and note["fingerprint"] != self.task.fingerprint:
            mine, theirs = self.task.name, note.get("task")
            if f"{theirs} without decoy" != mine and f"{mine} without decoy" != theirs:
                raise ValueError(
                    f"{file} is about other images ({theirs}) than the task's ({mine}). "
                    "Were they loaded with another seed or size?"
                )
