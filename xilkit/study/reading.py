"""Open the two files that `write_study` makes."""

from dataclasses import dataclass

from xilkit._util.files import PathLike
from xilkit.study import formats


@dataclass(frozen=True)
class Item:
    """A pair with its sides made anonymous: the highlights of side "a" and of side "b"."""

    label: str
    sentences: list[str]
    a: list[int]
    b: list[int]

    def highlights(self, side: str) -> list[int]:
        return self.a if side == "a" else self.b


@dataclass(frozen=True)
class Study:
    id: str
    items: dict[str, Item]
    shares: list[list[str]]


@dataclass(frozen=True)
class Answer:
    number: int  # its place among the pairs, or among the gold pairs
    gold: bool
    first: str  # the side, "a" or "b", of the first model or of the right answer


@dataclass(frozen=True)
class Key:
    study: str
    names: tuple[str, str]
    items: dict[str, Answer]


def read_study(path: PathLike) -> Study:
    path = formats.locate(path, "study")
    content = formats.read(path, "study")
    try:
        items = {name: Item(**item) for name, item in content["items"].items()}
        whole = all(0 <= at < len(item.sentences) for item in items.values() for at in item.a + item.b)
        if whole and items and {name for share in content["shares"] for name in share} == set(items):
            return Study(content["study"], items, content["shares"])
    except (KeyError, TypeError, AttributeError):
        pass
    raise formats.damaged(path, "its items are not whole")


def read_key(path: PathLike) -> Key:
    path = formats.locate(path, "key")
    content = formats.read(path, "key")
    try:
        first, second = content["names"]
        items = {name: Answer(**answer) for name, answer in content["items"].items()}
        if items and all(answer.first in ("a", "b") for answer in items.values()):
            return Key(content["study"], (first, second), items)
    except (KeyError, TypeError, AttributeError, ValueError):
        pass
    raise formats.damaged(path, "its names or items are not whole")
