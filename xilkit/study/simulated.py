"""Simulated judges, for tests and demonstration. Their votes say nothing about what people prefer."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

from xilkit._util.checks import number, whole_number
from xilkit._util.files import PathLike
from xilkit.study.design import Pair
from xilkit.study.formats import Answer, Ballot, Item, Side, Vote, digest, read_key, read_study
from xilkit.study.sitting import share

SIDES: list[Side] = ["a", "b", "equal"]
Score = Callable[[Pair], tuple[float, float]]


def simulate(
    folder: PathLike,
    judges: int | None = None,
    *,
    prefer: Sequence[float] = (1, 1, 1),
    score: Score | None = None,
    noise: float = 0.0,
    careless: int = 0,
    votes: PathLike | None = None,
    seed: int = 0,
) -> list[Path]:
    """Write vote files that are marked as simulated, and return their paths.

    judges:   how many careful ones; by default three for each item
    prefer:   the odds of a vote for the first model, the second and "equal"
    score:    in place of `prefer`, from a Pair to the worth of its (first, second) highlights; the higher one wins
    noise:    the share of the votes on real items that are cast at random
    careless: how many more judges vote at random, and fail gold
    votes:    the folder to write to, in place of earlier simulated files; by default `simulated` in the study's
    """
    study, key, noise = read_study(folder), read_key(folder), number("noise", noise, most=1)
    if study.id != key.study:
        raise ValueError(f"The study.json and key.json in {folder} are of different studies.")
    odds = [number("Each of prefer", each) for each in prefer]
    if len(odds) != 3 or not any(odds):
        raise ValueError(f"prefer must be three odds, for first, second and equal, not {prefer!r}.")
    careful = whole_number("judges", 3 * len(study.shares) if judges is None else judges)
    chance = random.Random(whole_number("seed", seed))

    def choose(item: Item, answer: Answer, cares: bool) -> Side:
        first: Side = answer.first
        second: Side = "b" if first == "a" else "a"
        if answer.gold:
            return first if cares else second
        if not cares or chance.random() < noise:
            return chance.choice(SIDES)
        if score is None:
            sides: list[Side] = [first, second, "equal"]
            return chance.choices(sides, odds)[0]
        highlights = tuple(item.highlights(first)), tuple(item.highlights(second))
        ours, theirs = score(Pair(tuple(item.sentences), item.label, *highlights))
        if ours == theirs:
            return "equal"
        return first if ours > theirs else second

    target, files = Path(votes or Path(folder, "simulated")).expanduser(), {}
    for judge in range(1, careful + whole_number("careless", careless) + 1):
        name = f"simulated {judge}"
        sitting = digest(study.id, name, seed)[:16]
        ballot = Ballot(study=study.id, judge=name, number=judge, sitting=sitting, simulated=True, votes={})
        for item in share(study, name, judge):
            ballot.votes[item] = Vote(side=choose(study.items[item], key.items[item], judge <= careful), time=0)
        files[target / f"simulated-{study.id}-{judge}.json"] = ballot
    for earlier in target.glob(f"simulated-{study.id}-*.json"):
        earlier.unlink()
    for path, ballot in files.items():
        ballot.save(path)
    return list(files)
