"""The files of a study: study.json for the judges, key.json for the instructor, and a vote file from each judge."""

import hashlib
import json
import unicodedata
from pathlib import Path
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import ConfigDict, Field, NonNegativeFloat, model_validator

from xilkit._readers.text_files import read_text
from xilkit._util.files import PathLike
from xilkit._util.stored import FAIL_FAST, Fields, StoredFile, damaged
from xilkit._util.words import folded

Side: TypeAlias = Literal["a", "b", "equal"]
MAX_NAME = 100


class Item(Fields):
    """A pair with its sides made anonymous: the highlights of side "a" and of side "b"."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # someone may have typed a label such as 1

    label: str
    sentences: list[str]
    a: list[int]
    b: list[int]


class Study(StoredFile):
    FORMAT, MAX_BYTES = "xilkit-study", 100_000_000

    id: str = Field(alias="study")
    shares: list[list[str]] = Field(fail_fast=True)
    items: Annotated[dict[str, Item], Field(min_length=1), FAIL_FAST]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if {name for share in self.shares for name in share} != set(self.items):
            raise ValueError("its shares and its items do not match")
        if not all(0 <= at < len(item.sentences) for item in self.items.values() for at in item.a + item.b):
            raise ValueError("an item highlights a sentence that it does not have")
        return self


class Answer(Fields):
    number: int  # its place among the pairs, or among the gold pairs
    gold: bool
    first: Literal["a", "b"]  # the side of the first model, or of the right answer

    @property
    def sides(self) -> list[Side]:
        """The votes for the first model, for the second, and for neither."""
        return ["a", "b", "equal"] if self.first == "a" else ["b", "a", "equal"]


class Key(StoredFile):
    FORMAT, MAX_BYTES = "xilkit-key", 10_000_000

    study: str
    names: tuple[str, str]
    items: Annotated[dict[str, Answer], Field(min_length=1), FAIL_FAST]


class Vote(Fields):
    side: Side  # as in study.json, whichever way round the judge saw the two
    time: NonNegativeFloat


class Ballot(StoredFile):
    """One judge's votes."""

    FORMAT, MAX_BYTES = "xilkit-votes", 5_000_000

    study: str
    judge: str
    number: int | None = None
    sitting: str = ""  # random, and the same in every copy of one vote file
    simulated: bool
    votes: Annotated[dict[str, Vote], FAIL_FAST]
    files: list[str] = Field(default=[], exclude=True)  # where the tally found them
    assignment: str = Field(default="", exclude=True)  # on a crowd platform, where it may be rejected later

    def add(self, votes: dict[str, Vote]) -> list[str]:
        """Keep the later answer to each item. Returns the items that had two different answers."""
        conflicts = [item for item, vote in votes.items() if self.votes.get(item, vote).side != vote.side]
        self.votes |= {item: vote for item, vote in votes.items() if vote.time >= self.votes.get(item, vote).time}
        return conflicts

    @property
    def last_time(self) -> float:
        return max((vote.time for vote in self.votes.values()), default=0)


def read_study(path: PathLike) -> Study:
    path = locate(path, "study.json")
    return Study.parse(read_text(path, Study.MAX_BYTES), path)


def read_key(path: PathLike) -> Key:
    path = locate(path, "key.json")
    return Key.parse(read_text(path, Key.MAX_BYTES), path)


def read_ballot(path: PathLike) -> Ballot:
    ballot = Ballot.parse(read_text(path, Ballot.MAX_BYTES), path)
    ballot.judge = tidy(ballot.judge)
    if not ballot.judge:
        raise damaged(path, "it does not say who voted")
    return ballot


def locate(path: PathLike, name: str) -> Path:
    """A study's folder stands for the file of that name in it."""
    path = Path(path).expanduser()
    return path / name if path.is_dir() else path


def digest(*parts: object) -> str:
    """Sorting by this shuffles in the same way on every computer and Python version."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def tidy(name: str) -> str:
    """On one line, and without the control characters that a terminal would obey."""
    letters = (" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in name)
    return " ".join("".join(letters).split())[:MAX_NAME]


def identity(name: str) -> str:
    """The same for every way to type one name."""
    return folded(tidy(name))
