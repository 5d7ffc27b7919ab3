"""One judge's votes, and the vote file that holds them."""

import math
import unicodedata
from dataclasses import dataclass, field

from xilkit._util.files import PathLike
from xilkit.study import formats

SIDES = ("a", "b", "equal")
MAX_NAME = 100


@dataclass(frozen=True)
class Vote:
    side: str  # as in study.json, whichever way round the judge saw the two
    time: float = 0.0
    assignment: str = ""  # on a crowd platform, where it may be rejected later


@dataclass
class Ballot:
    study: str
    judge: str
    number: int | None = None
    sitting: str = ""  # random, and the same in every copy of one vote file
    simulated: bool = False
    votes: dict[str, Vote] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)

    def add(self, votes: dict[str, Vote]) -> list[str]:
        """Keep the later answer to each item. Returns the items that had two different answers."""
        conflicts = [item for item, vote in votes.items() if self.votes.get(item, vote).side != vote.side]
        self.votes |= {item: vote for item, vote in votes.items() if vote.time >= self.votes.get(item, vote).time}
        return conflicts

    def encode(self) -> bytes:
        votes = {item: {"side": vote.side, "time": vote.time} for item, vote in self.votes.items()}
        who = {"judge": self.judge, "number": self.number, "sitting": self.sitting, "simulated": self.simulated}
        return formats.encode("votes", self.study, **who, votes=votes)


def tidy(name: str) -> str:
    """On one line, and without the control characters that a terminal would obey."""
    letters = (" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in name)
    return " ".join("".join(letters).split())[:MAX_NAME]


def identity(name: str) -> str:
    """The same for every way to type one name."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


def read_ballot(path: PathLike) -> Ballot:
    match formats.read(path, "votes"):
        case {
            "study": study,
            "judge": str(judge),
            "number": int() | None as number,
            "sitting": str(sitting),
            "simulated": bool(simulated),
            "votes": dict(votes),
        } if tidy(judge):
            checked = {item: _vote(path, item, vote) for item, vote in votes.items()}
            return Ballot(study, tidy(judge), number, sitting, simulated, checked)
    raise formats.damaged(path, "it does not say who voted, or what")


def _vote(path: PathLike, item: str, vote: object) -> Vote:
    match vote:
        case {"side": side, "time": int(time) | float(time)} if side in SIDES and 0 <= time < math.inf:
            return Vote(side, time)
    raise formats.damaged(path, f"the vote on {item[:40]!r} is not a, b or equal with a time")
