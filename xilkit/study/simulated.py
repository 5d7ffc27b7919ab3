"""Simulated judges, for tests and demonstration. Their votes say nothing about what people prefer."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

from xilkit._util.checks import number, whole_number
from xilkit._util.files import PathLike
from xilkit.study.design import Pair
from xilkit.study.formats import Answer, Ballot, Item, Side, Vote, digest, read_key, read_study
from xilkit.study.sitting import share

Score = Callable[[Pair], tuple[float, float]]


def simulate(
    folder: PathLike,
    judges: int | None = None,
    *,
    prefer: Sequence[float] = (1, 1, 1),
    score: Score | None = None,
    noise: float = 0.0,
    careless: int = 0,
    seed: int = 0,
) -> list[Path]:
    """Write vote files that are marked as simulated into `simulated/`, in place of earlier ones. Returns their paths.

    judges:   how many careful ones; by default three for each item
    prefer:   the odds of a vote for the first model, the second and "equal"
    score:    in place of `prefer`, from a Pair to the worth of its (first, second) highlights; the higher one wins
    noise:    the share of the votes on real items that are cast at random
    careless: how many more judges vote at random, and fail gold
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
        first, second, equal = answer.sides
        if answer.gold:
            return first if cares else second
        if not cares or chance.random() < noise:
            return chance.choice(sorted(answer.sides))
        if score is None:
            return chance.choices(answer.sides, odds)[0]
        highlights = (item.a, item.b) if first == "a" else (item.b, item.a)
        ours, theirs = score(Pair(tuple(item.sentences), item.label, *map(tuple, highlights)))
        return equal if ours == theirs else first if ours > theirs else second

    target, files = Path(folder, "simulated").expanduser(), {}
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
