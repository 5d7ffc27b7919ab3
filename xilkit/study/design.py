"""Make a study: study.json for the judges, and key.json for the instructor alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xilkit._util.checks import whole_number
from xilkit._util.files import PathLike
from xilkit.study.formats import Key, Study, digest, read_key, read_study

PER_JUDGE = 20


@dataclass(frozen=True)
class Pair:
    """A text, and the sentences that each side highlights, numbered from 0. In a gold pair, `first` is right."""

    sentences: tuple[str, ...]
    label: str
    first: tuple[int, ...]
    second: tuple[int, ...]


def write_study(
    folder: PathLike,
    names: tuple[str, str],
    pairs: Sequence[Pair],
    gold: Sequence[Pair],
    *,
    per_judge: int | None = None,
    seed: int = 0,
) -> Path:
    """Write study.json and key.json, and return the path of study.json.

    names:     of the models behind `first` and `second`
    per_judge: the most pairs in a judge's share, besides the gold ones; by default 20
    """
    if isinstance(names, str) or len(names) != 2 or len({*map(str.casefold, names), "equal", ""}) != 4:
        raise ValueError(f"names must be two different names, and neither 'equal', not {names!r}.")
    if not pairs:
        raise ValueError("A study needs at least one pair.")
    per_judge = whole_number("per_judge", PER_JUDGE if per_judge is None else per_judge, least=1)
    plain = [_checked(pair, number, False) for number, pair in enumerate(pairs)]
    plain += [_checked(pair, number, True) for number, pair in enumerate(gold)]
    # To work this out, a judge would need all of the key: the order, each item's sides, and which are gold.
    secret = digest(names, plain, per_judge, whole_number("seed", seed))

    items: dict[str, Any] = {}
    answers: dict[str, Any] = {}
    for place, pair in enumerate(plain):
        item = "q" + digest(secret, "item", place)[:10]  # with a letter, or a spreadsheet may see a number
        first, second = sorted("ab", key=lambda side: digest(secret, item, side))
        sides = {first: pair["first"], second: pair["second"]}
        items[item] = {"label": pair["label"], "sentences": pair["sentences"], "a": sides["a"], "b": sides["b"]}
        answers[item] = {"number": pair["number"], "gold": pair["gold"], "first": first}
    ids, study = list(items), "s" + digest(secret, "study")[:10]
    shares = _shares(sorted(ids[: len(pairs)], key=lambda item: digest(secret, item)), ids[len(pairs) :], per_judge)

    folder = Path(folder).expanduser()
    key_file, study_file = folder / "key.json", folder / "study.json"
    other_key = key_file.exists() and read_key(key_file).study != study
    if other_key or (study_file.exists() and read_study(study_file).id != study):
        raise FileExistsError(f"{folder} holds another study, whose votes need its key. Choose another folder.")
    Key(study=study, names=names, items=answers).save(key_file)
    Study(study=study, shares=shares, items=dict(sorted(items.items()))).save(study_file)
    return study_file


def _checked(pair: Pair, number: int, gold: bool) -> dict[str, Any]:
    where = f"{'gold' if gold else 'pairs'}[{number}]"
    if isinstance(pair.sentences, str) or not pair.sentences:
        raise ValueError(f"{where} needs a tuple of sentences.")
    first, second = (  # sorted, since the order of a ranking could give its model away
        sorted({whole_number(f"A highlight of {where}", at, most=len(pair.sentences) - 1) for at in side})
        for side in (pair.first, pair.second)
    )
    if gold and first == second:
        raise ValueError(f"{where} highlights the same sentences on both sides, so neither is the right answer.")
    text = {"sentences": list(map(str, pair.sentences)), "label": str(pair.label)}
    return text | {"first": first, "second": second, "number": number, "gold": gold}


def _shares(real: list[str], gold: list[str], per_judge: int) -> list[list[str]]:
    """Every share has the gold items. A few real ones are in every share too, or that would give gold away."""
    decoys = min(len(gold), (per_judge + 2) // 4) if len(real) > per_judge else 0
    common, rest = gold + real[:decoys], real[decoys:]
    count = math.ceil(len(rest) / (per_judge - decoys))
    return [sorted(common + rest[start::count]) for start in range(count)]
