"""From feedback, or from a task's own masks, to a cue that a model can be tested on. It is not in the papers."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import compress

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit import carry
from xilkit._util.arrays import evenly
from xilkit._util.words import counted
from xilkit.carry import Carry
from xilkit.documents import as_images, as_rows
from xilkit.obtain.feedback import Feedback
from xilkit.obtain.masks import are_backgrounds
from xilkit.obtain.spreading import Guesser, shrunk
from xilkit.task import UNLABELLED, Split, Task

DONORS = 100  # at most
ALIKE = 5  # images that stand in for each painted one, where no masks can be guessed
MARKED = "what you marked"
RARE = 0.2  # as a share of the class with the most guessed masks
AGREEMENT = 0.5  # guessed masks must match painted ones with this IoU, or they would test something else
GOOD = 0.9  # guessed masks with this IoU are as good as painted ones
SAME_PLACE = 0.95  # the cosine between two masks; the outlines of different clothes reach 0.9


@dataclass(frozen=True, eq=False)
class Cue:
    """A part or a property of examples, and how to carry it.

    donors:   examples that have it. Their `shortcut` says where, and their `y` which class it speaks for.
    source:   where the donors' masks come from, in words
    masks_in: for a background, a function that finds it in the recipients too, as bool (N, 1, H, W)
    key:      for a cue that every example has, such as the colour or a column, its name in `Feedback.ignored`
    """

    name: str
    donors: Split
    carry: Carry = carry.patch
    source: str = ""
    masks_in: Callable[[Split], Tensor] | None = None
    key: str = ""


def cue_of(task: Task, feedback: Feedback | None, carried: Carry | None = None) -> Cue | None:
    """What a run should stop relying on: what is marked; or else what its strategy carries; or the task's shortcut."""
    if feedback is not None and len(_painted(feedback)):
        return marked_cue(task, feedback)
    if feedback is not None and feedback.ignored and task.kind.has_pixels:
        carried = getattr(carry, max(feedback.ignored))
    if carried in (carry.colour, carry.brightness):
        return property_cue(task, carried)
    return known_cue(task, task.train)


def property_cue(task: Task, carried: Callable[..., Tensor]) -> Cue:
    rows = evenly((task.train.y != UNLABELLED).nonzero()[:, 0], DONORS)
    return Cue(f"the {carried.__name__}", Split(task.train.x[rows], task.train.y[rows]), carried)


def column_donors(y: Tensor) -> Tensor:
    """Every row has every column, so there can be many donors of each class."""
    classes = y[y != UNLABELLED].unique()
    return torch.cat([evenly((y == label).nonzero()[:, 0], max(2, 10 * DONORS // len(classes))) for label in classes])


def column_cue(task: Task, mask: Tensor, y: Tensor) -> Cue:
    """The columns under a mask (1, 1, F). y (N,) are the training labels."""
    x, rows = as_rows(task.train.x), column_donors(y)
    name = " and ".join(compress(x.columns, mask.flatten().tolist()))
    return Cue(name if mask.sum() <= 3 else MARKED, Split(x[rows], y[rows], mask.expand(len(rows), 1, 1, -1)))


def known_cue(task: Task, split: Split, allowed: Tensor | bool = True) -> Cue | None:
    """The task's own shortcut, with donors from the `allowed` (N,) examples of `split`. None if nobody knows it."""
    if split.shortcut is None:
        return None
    if task.shortcuts == ("tint",):
        return property_cue(task, carry.colour)
    if task.columns:
        return column_cue(task, split.shortcut[:].any(dim=0), task.train.y)
    speaks_for = split.y if split.suggests is None else split.suggests
    rows = evenly(((speaks_for != UNLABELLED) & allowed).nonzero()[:, 0], 10 * DONORS)
    cue = Cue(
        "the shortcut", Split(split.x, speaks_for), source=f"the task's {task.teacher} masks", masks_in=_own_masks
    )
    return _with_donors(cue, rows, split.shortcut[rows])


def painted_cue(feedback: Feedback) -> Cue:
    """Just the masks that were painted, pasted as they are."""
    task, rows = feedback.task, _painted(feedback)
    if not len(rows):
        raise ValueError('This test needs "ignore this" masks. Paint some, and pass them as feedback.')
    if task.columns:
        return column_cue(task, feedback.masks("wrong", rows).any(dim=0), feedback.labels(task))
    donors = Split(task.train.x[rows], feedback.labels(task)[rows], feedback.masks("wrong", rows))
    return Cue(MARKED, donors, source=f"the {counted(len(rows), 'mask')} of the feedback itself")


def marked_cue(task: Task, feedback: Feedback, avoid: Collection[int] = ()) -> Cue:
    """What is marked, as it occurs in other training examples. A test on the very same masks would flatter a repair.

    Those examples' masks are the task's own, if they match the painted ones, and else made from the painted ones. A
    single mask, or marks on text, have to serve as they are, and `source` says so. `avoid` gives no donors either.
    """
    feedback.check_fits(task)
    painted, y = painted_cue(feedback), feedback.labels(task)
    if task.columns:
        return painted
    fresh = torch.ones_like(y, dtype=torch.bool)
    fresh[[*feedback.masked("wrong"), *avoid]] = False
    where = f"other training {task.noun}s" if fresh.any() else f"training {task.noun}s that the run also learned from"
    fresh |= not fresh.any()

    matching = [name for name in task.shortcuts if _matches(feedback, task.only(name))]
    known = task.only(matching[0]) if len(matching) == 1 else task
    if _matches(feedback, known) and known.shortcuts != ("tint",) and (cue := known_cue(known, known.train, fresh)):
        return replace(cue, name=MARKED, source=f"{cue.source} of {where}")
    try:
        guesser = Guesser(task, feedback)
    except ValueError:  # too few masks to guess from, or text
        return painted
    if guesser.agreement < GOOD:  # such as for masks that keep to one side
        guesser = max(guesser, Guesser(task, feedback, sided=True), key=lambda each: each.agreement)
    classes, masks_of_each = painted.donors.y.unique(return_counts=True)
    if masks_of_each.min() > 1 and not is_background(painted.donors):
        fresh &= torch.isin(y, classes)  # the teacher keeps to these classes, so the others may not have the cue at all
    rows = evenly((fresh & (y != UNLABELLED)).nonzero()[:, 0], 2 * DONORS)
    if not len(rows):
        return painted
    x, cue = as_images(task.train.x[rows]), Cue(MARKED, Split(task.train.x, y))
    masks = _own_masks(painted.donors)
    if guesser.agreement >= (GOOD if _keep_their_places(masks) else AGREEMENT):
        cue = replace(cue, source=f"machine-made masks of {where}", masks_in=lambda split: guesser.guess(split.x)[0])
        # A class in which it finds hardly any has only false ones, and pasting those would water the test down.
        guessed, labels = guesser.guess(x)[0], y[rows]
        found = labels.bincount(guessed.flatten(1).any(dim=1).float()) / labels.bincount().clamp(min=1)
        return _with_donors(cue, rows, guessed & (found > RARE * found.max())[labels].view(-1, 1, 1, 1)) or painted
    # Each painted mask goes onto the few images that look most like its own under that mask.
    pairs = zip(as_images(painted.donors.x), masks, strict=True)
    distances = [((x - own) * mask).flatten(1).norm(dim=1) for own, mask in pairs]
    alike = torch.stack(distances).argsort(dim=1, stable=True)[:, :ALIKE]
    cue = replace(cue, source=f"the painted places of {where}")
    return _with_donors(cue, rows[alike.flatten()], masks.repeat_interleave(alike.shape[1], dim=0)) or painted


def place_cue(task: Task, mask: Tensor) -> Cue:
    """Whatever other images have under one mask (1, H, W). The donors are those that are the least usual there.

    One patch alone says little: the darkest of the decoy's squares, for one, is hardly more than no square.
    """
    rows = evenly((task.train.y != UNLABELLED).nonzero()[:, 0], 2 * task.kind.carried // 5)
    x = as_images(task.train.x[rows])
    unusual = ((x - x.median(dim=0).values) * mask).flatten(1).norm(dim=1).topk(max(2, len(x) // 5)).indices
    return Cue("this place", Split(x[unusual], task.train.y[rows[unusual]], mask.expand(len(unusual), -1, -1, -1)))


def is_background(donors: Split) -> bool:
    return bool(are_backgrounds(_own_masks(donors)).float().mean() > 0.5)


def _keep_their_places(masks: Tensor) -> bool:
    """bool (N, 1, H, W): whether they are patches that each lie where another does, so that no guess is needed."""
    flat = F.normalize(shrunk(masks.float()).flatten(1))
    overlaps = (flat @ flat.T).fill_diagonal_(0)
    return bool(overlaps.amax(dim=1).mean() > SAME_PLACE and not are_backgrounds(masks).any())


def _with_donors(cue: Cue, rows: Tensor, masks: Tensor) -> Cue | None:
    """Of the cue's examples, only those `rows` whose mask is not empty."""
    chosen = evenly(masks.flatten(1).any(dim=1).nonzero()[:, 0], DONORS)
    if not len(chosen):
        return None
    donors = Split(cue.donors.x[rows[chosen]], cue.donors.y[rows[chosen]], masks[chosen])
    if cue.masks_in and is_background(donors):
        return replace(cue, donors=donors, carry=carry.background)
    return replace(cue, donors=donors, masks_in=None)


def _own_masks(split: Split) -> Tensor:
    return (
        torch.zeros(len(split), 1, *split.x.shape[2:], dtype=torch.bool)
        if split.shortcut is None
        else split.shortcut[:]
    )


def _painted(feedback: Feedback) -> list[int]:
    """Some of the labelled examples whose "ignore this" mask is not empty; guessed ones only if there is no other."""
    if feedback.columns:
        return [*feedback, 0][:DONORS]
    labels = feedback.labels(feedback.task)
    rows = [row for row in feedback.masked("wrong") if labels[row] != UNLABELLED and feedback[row].wrong.any()]  # type: ignore[union-attr]
    rows = [row for row in rows if not feedback[row].guessed] or rows
    return rows[:: len(rows) // DONORS + 1]


def _matches(feedback: Feedback, task: Task) -> bool:
    """Whether the painted masks cover most of the task's own, and do not lie mostly elsewhere."""
    rows = _painted(feedback)
    painted, true = feedback.masks("wrong", rows), _own_masks(task.train[rows])
    both = (painted & true).sum()
    return bool(both > 0.7 * true.sum() and both > 0.2 * painted.sum())
