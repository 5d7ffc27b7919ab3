"""One judge at work: which item comes next, and a vote file that is always up to date."""

import itertools
import os
import secrets
import time
from collections.abc import Iterable
from pathlib import Path

from xilkit._util.checks import one_of, whole_number
from xilkit._util.files import PathLike, replacing
from xilkit.study.formats import Ballot, Side, Study, Vote, digest, identity, locate, read_ballot, read_study, tidy

CHOICES = ("first", "second", "equal")


class Sitting:
    """What the `Judge` widget does, in plain calls.

    number: 1, 2, 3... from the instructor, which spreads a class evenly over the items; else the name decides
    items:  exactly these, in place of a share, such as a tally's `next_items`
    votes:  the folder for the vote file; by default `votes`, beside the study file
    """

    def __init__(
        self,
        study_file: PathLike,
        name: str | None = None,
        *,
        number: int | None = None,
        items: Iterable[str] | None = None,
        votes: PathLike | None = None,
    ) -> None:
        self.study = read_study(study_file)
        self.folder = Path(votes or locate(study_file, "study.json").parent / "votes").expanduser().absolute()
        if isinstance(items, str):
            items = [items]
        self._asked = None if items is None else list(dict.fromkeys(items))
        for item in self._asked or []:
            if item not in self.study.items:
                raise ValueError(f"{study_file} has no item {item!r}. Take `items` from a tally of this study.")
        self.ballot = Ballot(study=self.study.id, judge="", number=_checked(number), simulated=False, votes={})
        self.order: list[str] = []
        self.place = 0
        self.path: Path | None = None
        self.notice = ""
        if name is not None:
            self.begin(name)

    def begin(self, name: str, number: int | None = None) -> None:
        """Say who judges, and take up their earlier votes."""
        if self.ballot.judge:
            raise ValueError(f"{self.ballot.judge} has begun here. For another judge, run the cell again.")
        name = tidy(str(name))
        if not name:
            raise ValueError("Give your name, so that your votes can be told from the others.")
        self.ballot.number = _checked(number) or self.ballot.number
        self.ballot.judge, self.ballot.sitting = name, secrets.token_hex(8)
        self._find_file()
        asked = share(self.study, name, self.ballot.number) if self._asked is None else self._asked
        self.order = self._shuffled(asked)
        self._skip_answered()
        if self.ballot.votes:
            self.notice += f"Going on from {len(self.ballot.votes)} saved votes. Not yours? Use a fuller name."

    @property
    def item(self) -> str | None:
        """The id of the item to judge; None at the end."""
        return self.order[self.place] if self.place < len(self.order) else None

    @property
    def shown(self) -> tuple[list[int], list[int]]:
        """The highlighted sentences of the first copy and of the second."""
        item = self.study.items[self._current()]
        return (item.a, item.b) if self._sides(self._current())[0] == "a" else (item.b, item.a)

    @property
    def choice(self) -> str | None:
        """The answer that this item has already."""
        item = self._current()
        return CHOICES[self._sides(item).index(self.ballot.votes[item].side)] if item in self.ballot.votes else None

    @property
    def answered(self) -> int:
        return sum(item in self.ballot.votes for item in self.order)

    @property
    def spare(self) -> list[str]:
        """The items that `more` can add."""
        return [item for item in self.study.items if item not in self.order and item not in self.ballot.votes]

    def vote(self, choice: str) -> None:
        """Answer "first", "second" or "equal", save, and move on."""
        item = self._current()
        side = self._sides(item)[CHOICES.index(one_of("choice", choice, CHOICES))]
        self._find_file()  # a second window may have voted meanwhile
        now = max(time.time(), self.ballot.last_time + 0.01)  # a clock can go back
        self.ballot.votes[item] = Vote(side=side, time=round(now, 3))
        self.place += 1
        assert self.path
        try:
            self.ballot.save(self.path)
        except OSError as error:
            raise OSError(f"{self.path} could not be saved ({error.strerror}). Go on, and use Download.") from error

    def back(self) -> None:
        self.place = max(self.place - 1, 0)

    def more(self, count: int = 10) -> None:
        """Go on past the share."""
        self.order += self._shuffled(self.spare)[: whole_number("count", count, least=1)]
        self._skip_answered()

    def save(self, path: PathLike) -> None:
        """Write a copy of the vote file, as Download does."""
        with replacing(path) as file:
            file.write(self.export())

    def export(self) -> bytes:
        if not self.ballot.judge:
            raise ValueError("There are no votes yet. Give your name first, with begin(name).")
        self._find_file()
        return self.ballot.encode()

    def _current(self) -> str:
        if self.item is None:
            raise ValueError("No item is left. more() adds some." if self.ballot.judge else "First call begin(name).")
        return self.item

    def _sides(self, item: str) -> list[Side]:
        """The sides that this judge sees as "first", "second" and "equal"."""
        return ["a", "b", "equal"] if self._shuffled("ab", item)[0] == "a" else ["b", "a", "equal"]

    def _shuffled(self, things: Iterable[str], salt: str = "") -> list[str]:
        return sorted(things, key=lambda thing: digest(self.study.id, identity(self.ballot.judge), salt, thing))

    def _skip_answered(self) -> None:
        waiting = (place for place, item in enumerate(self.order) if item not in self.ballot.votes)
        self.place = next(waiting, len(self.order))

    def _find_file(self) -> None:
        """Take the first file name that is free or this judge's own, and read the votes in it."""
        mine, name = self.ballot, identity(self.ballot.judge)
        stem = "".join(letter if letter.isalnum() else "_" for letter in name)[:40]
        before = self.path
        for copy in itertools.count(1):
            self.path = self.folder / f"votes-{stem}-{digest(mine.study, name, copy)[:6]}.json"
            try:
                saved = read_ballot(self.path)
            except (OSError, ValueError) as error:
                if not os.path.exists(self.path):
                    return
                if before in (None, self.path):
                    self.notice += f"{error} It is left as it is, and your votes go to a new file. "
                continue
            same_number = len({saved.number, mine.number} - {None}) < 2
            if (saved.study, identity(saved.judge), saved.simulated) == (mine.study, name, False) and same_number:
                mine.sitting, mine.number = saved.sitting, mine.number or saved.number
                mine.add(saved.votes)
                return


def share(study: Study, name: str, number: int | None) -> list[str]:
    turn = number - 1 if number else int(digest(study.id, identity(name)), 16)
    return study.shares[turn % len(study.shares)]


def _checked(number: int | None) -> int | None:
    return None if number is None else whole_number("The judge's number", number, least=1)
