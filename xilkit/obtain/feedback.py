"""What a teacher has said about training images."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from xilkit._util.checks import number, one_of, whole_number
from xilkit._util.words import counted
from xilkit.documents import Documents, as_rows
from xilkit.obtain.masks import are_backgrounds, as_mask, as_sentence_mask
from xilkit.rows import Rows
from xilkit.task import UNLABELLED, Task

KINDS = ("wrong", "right")
PROPERTIES = ("colour", "brightness")
MASK_NAMES = {"wrong": '"ignore this"', "right": '"look here"'}


@dataclass(frozen=True, eq=False)
class Correction:
    """The feedback on one image. Masks are bool (1, H, W), and no pixel is in both.

    simulated: a mask is not the learner's. With `guessed`, that is because `spread` made it.
    """

    wrong: Tensor | None = None
    right: Tensor | None = None
    label: int | None = None
    certainty: float = 1.0
    simulated: bool = False
    guessed: bool = False


NOTHING = Correction()


class Feedback(Mapping[int, Correction]):
    """All that you have told the model. Read it like a dict, from an index in `task.train` to its `Correction`.

    ignored: what the model should never decide by, such as {"colour"}, or the names of a table's columns
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, task: Task) -> None:
        self.task = task
        self._corrections: dict[int, Correction] = {}
        self.ignored: frozenset[str] = frozenset()

    def add(
        self,
        index: int,
        wrong: Any = None,
        right: Any = None,
        label: int | str | None = None,
        certainty: float | None = None,
    ) -> "Feedback":
        """Give feedback on the training example at this index. Whatever you do not give stays as it was.

        wrong:     (H, W) mask of what the model should ignore
        right:     (H, W) mask of what it should look at; where the two overlap, `wrong` wins
        label:     the true class, by number or name
        certainty: from 0 to 1, the weight of this image's masks in the loss

        For a document, give sentence numbers from 0, such as right=[2, 5]. For a row of a table, give column names.
        """
        index = whole_number("The image's index", index, 0, len(self.task.train) - 1)
        changes: dict[str, Any] = {}
        for kind, mask in (("wrong", wrong), ("right", right)):
            if mask is not None:
                changes[kind] = self._as_mask(mask, index)
        if label is not None:
            changes["label"] = self._class_number(label)
        if certainty is not None:
            changes["certainty"] = number("certainty", certainty, most=1)
        if not changes:
            raise ValueError("Give at least one of wrong=, right=, label= and certainty=.")
        old = self.get(index, Correction())
        if changes.keys() & KINDS:  # it stays simulated for as long as one of the teacher's masks remains
            remaining = [kind for kind in KINDS if kind not in changes and getattr(old, kind) is not None]
            changes["simulated"] = old.simulated and bool(remaining)
            if old.guessed and "wrong" in changes:  # the guess is gone, and any other mask was painted
                changes |= {"simulated": False, "guessed": False}
        correction = replace(old, **changes)
        if correction.wrong is not None and correction.right is not None:
            correction = replace(correction, right=correction.right & ~correction.wrong)
        return self.update({index: correction})

    def ignore(self, cue: Any) -> "Feedback":
        """Say that a reason is wrong. `cue` is a card of `xk.audit`, "colour", "brightness", or a table's column.

        A column is ignored in every row. A card's masks are added to any that its examples have, as machine-made.
        """
        if not (isinstance(cue, str) or hasattr(cue, "examples")):
            raise TypeError(f"Expected one card of an audit, such as found[0], or a name, not {cue!r:.80}.")
        more = Feedback(self.task)
        if name := cue if isinstance(cue, str) else cue.key:
            what, valid = ("column", self.task.columns) if self.task.columns else ("cue", PROPERTIES)
            if not (self.task.columns or self.task.kind.has_pixels):
                raise ValueError("In a text, only sentences can be ignored. Use a card of xk.audit, or add(wrong=).")
            more.ignored = frozenset([one_of(what, "colour" if name == "color" and name not in valid else name, valid)])
            return self.update(more)
        self.check_fits(cue.task)
        for place, (index, mask) in enumerate(zip(cue.examples, cue.masks, strict=True)):
            old = self.get(index, Correction())
            mask = mask if old.right is None else mask & ~old.right
            if old.wrong is None or not old.wrong.any():
                more.update({index: replace(old, wrong=mask, simulated=True, guessed=True)})
            elif not are_backgrounds(torch.stack([mask, old.wrong])).any():
                more.update({index: replace(old, wrong=mask | old.wrong)})
            elif old.guessed and place % 2:  # a patch would be lost in a background, so the two cards take turns
                more.update({index: replace(old, wrong=mask)})
        return self.update(more)

    @property
    def columns(self) -> list[str]:
        """The columns of a table that are to be ignored in every row."""
        return [name for name in self.task.columns if name in self.ignored]

    def on(self, index: int) -> Correction:
        """All that is said about one example, with the columns that are ignored in every row."""
        own = self._corrections.get(int(index), NOTHING)
        return replace(own, wrong=self.masks("wrong", [index])[0]) if self.columns else own

    def remove(self, index: int) -> None:
        self._corrections.pop(int(index), None)

    def update(self, corrections: Mapping[int, Correction]) -> "Feedback":
        """Take over another teacher's corrections, in place of ours on the same images."""
        if isinstance(corrections, Feedback):
            corrections.check_fits(self.task)
            self.ignored |= corrections.ignored
        self._corrections.update(corrections)
        return self

    def copy(self) -> "Feedback":
        return Feedback(self.task).update(self)

    def without_masks(self) -> "Feedback":
        labels = {i: Correction(label=c.label, simulated=c.simulated) for i, c in self.items() if c.label is not None}
        kept = Feedback(self.task).update(labels)
        kept.ignored = self.ignored if self.task.kind.has_pixels else frozenset()
        return kept

    def labels(self, task: Task) -> Tensor:
        """(N,): the task's training labels, corrected; -1 where there is none."""
        labels = task.train.y.clone()
        given = {index: correction.label for index, correction in self.items() if correction.label is not None}
        labels[list(given)] = torch.tensor(list(given.values()), dtype=torch.long)
        return labels

    def masked(self, kind: str) -> list[int]:
        """The images with a "wrong" or a "right" mask. An empty "right" is none: it is not "look nowhere"."""
        if kind == "wrong" and self.columns:
            return (self.labels(self.task) != UNLABELLED).nonzero()[:, 0].tolist()
        masks = ((index, getattr(self[index], kind)) for index in sorted(self) if self[index].certainty > 0)
        return [index for index, mask in masks if mask is not None and (kind == "wrong" or mask.any())]

    def masks(self, kind: str, indices: Iterable[int]) -> Tensor:
        """bool (n, 1, H, W): these images' "wrong" or "right" masks, all False for an image that has none."""
        indices = list(indices)
        masks = torch.zeros(len(indices), 1, *self.task.shape[1:], dtype=torch.bool)
        kind = one_of("kind of mask", kind, KINDS)
        for row, index in enumerate(indices):
            mask = getattr(self._corrections.get(int(index), NOTHING), kind)
            if mask is not None:
                masks[row] = mask
        if kind == "wrong" and self.columns:
            masks |= as_rows(self.task.train.x).mask(self.columns)
        return masks

    def fits(self, task: Task) -> bool:
        """Feedback belongs to its pictures. The same pictures without their decoy count too."""

        def is_twin(plain: Task, decoyed: Any) -> bool:
            return hasattr(decoyed, "without_decoy") and decoyed.without_decoy().fingerprint == plain.fingerprint

        same = task.train.x is self.task.train.x or task.fingerprint == self.task.fingerprint
        return same or is_twin(task, self.task) or is_twin(self.task, task)

    def check_fits(self, task: Task) -> None:
        if not self.fits(task):
            raise ValueError(
                f"This feedback is about other {task.noun}s ({self.task.name}) than the task's ({task.name}). "
                "Were they loaded with another seed or size?"
            )

    def describe(self) -> str:
        """Such as "5 masks" or "10 simulated masks, 2 labels"."""
        masked = [c for c in self.values() if c.wrong is not None or c.right is not None]
        counts = Counter({"mask": 0})
        for each in masked:
            source = "machine-made" if each.guessed else self.task.teacher
            counts[f"{source} mask" if each.simulated else "mask"] += 1
        counts["label"] = sum(correction.label is not None for correction in self.values())
        said = [counted(count, what) for what, count in counts.items() if count]
        ignored = [f"{' and '.join(sorted(self.ignored))} ignored"] if self.ignored else []
        return ", ".join([*said, *ignored]) or "no feedback"

    def _as_mask(self, mask: Any, index: int) -> Tensor:
        x = self.task.train.x
        if isinstance(x, Rows) and all(isinstance(name, str) for name in mask):
            return x.mask(mask)
        return as_sentence_mask(mask, x[index]) if isinstance(x, Documents) else as_mask(mask, self.task.shape[1:])

    def _class_number(self, label: int | str) -> int:
        if isinstance(label, str):
            return self.task.classes.index(one_of("class", label, self.task.classes))
        return whole_number("label", label, 0, len(self.task.classes) - 1)

    def __getitem__(self, index: int) -> Correction:
        return self._corrections[int(index)]

    def __iter__(self) -> Iterator[int]:
        return iter(self._corrections)

    def __len__(self) -> int:
        return len(self._corrections)

    def __repr__(self) -> str:
        return f"Feedback({self.describe()})"
