"""Count the votes by the paper's rules, and show the outcome."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from xilkit._util.files import PathLike
from xilkit.study import stats
from xilkit.study.crowd import JUDGE_COLUMNS, write_csv
from xilkit.study.formats import Ballot, Key, locate, read_key
from xilkit.study.inbox import gather
from xilkit.study.merging import one_for_each_judge

# Strout et al. (2019), tables 3 and 4, as counts of their 166 reviews. They print 43.47% for 72, which is 43.37%.
PAPER = [{"ra-cnn": 72, "at-cnn": 34, "equal": 60}, {"at-cnn": 95, "random": 26, "equal": 45}]


def tally(
    folder_or_key: PathLike, votes: PathLike | Iterable[PathLike] | None = None, *, encoding: str | None = None
) -> "Tally":
    """Drop the judges who fail gold, and decide each item by the others' votes.

    votes:    vote files, a crowd platform's CSV, or folders or zip files of them; by default all in the key's folder
    encoding: of the CSV files, such as "cp1250"; by default it is guessed
    """
    key, folder = read_key(folder_or_key), locate(folder_or_key, "key.json").parent
    votes = folder if votes is None else votes
    places = [Path(place).expanduser() for place in ([votes] if isinstance(votes, str | os.PathLike) else votes)]
    ballots, notes = gather(places, key, encoding)
    ballots, doubts = one_for_each_judge(ballots)
    if not ballots:
        doubts.append(f"No votes were found in {', '.join(map(str, places)) or 'an empty list'}.")
    simulated = sum(ballot.simulated for ballot in ballots)
    if 0 < simulated < len(ballots):
        doubts.append(f"SIMULATED and real judges are mixed: {simulated} of {len(ballots)} are simulated.")
    return Tally(key, ballots, list(dict.fromkeys(notes + doubts)), (folder / "study.json").as_posix())


@dataclass(repr=False)
class Tally:
    """A study's outcome. An answer is one of the two models' names, or "equal"."""

    key: Key
    ballots: list[Ballot]  # one for each judge
    notes: list[str]
    study_file: str

    def _answers(self, ballot: Ballot, gold: bool = False) -> dict[str, str]:
        """To the real items, or to the gold ones. There, the first name stands for the right answer."""
        answers, names = {}, (*self.key.names, "equal")
        for item, vote in ballot.votes.items():
            if self.key.items[item].gold == gold:
                answers[item] = names[self.key.items[item].sides.index(vote.side)]
        return answers

    def _status(self, ballot: Ballot) -> str:
        gold = set(self._answers(ballot, gold=True).values())
        if not gold and any(item.gold for item in self.key.items.values()):
            return "answered no gold question"
        return "counted" if gold <= {self.key.names[0]} else "failed a gold question"

    @cached_property
    def votes(self) -> dict[str, list[str]]:
        """Each real item's answers that count, in the order of the pairs."""
        kept = [self._answers(ballot) for ballot in self.ballots if self._status(ballot) == "counted"]
        real = sorted((item.number, name) for name, item in self.key.items.items() if not item.gold)
        return {item: [answers[item] for answers in kept if item in answers] for _, item in real}

    @cached_property
    def decisions(self) -> dict[str, str | None]:
        return {item: stats.majority(votes) for item, votes in self.votes.items()}

    @property
    def undecided(self) -> list[str]:
        return [item for item, decision in self.decisions.items() if decision is None]

    @property
    def next_items(self) -> list[str]:
        """For `Judge(items=...)`: the undecided items, with the gold ones mixed in."""
        return sorted(item for item in self.key.items if not self.decisions.get(item)) if self.undecided else []

    @property
    def counts(self) -> dict[str, int]:
        """How many items each answer has decided."""
        return {answer: list(self.decisions.values()).count(answer) for answer in (*self.key.names, "equal")}

    @property
    def agreement(self) -> float | None:
        """Krippendorff's α."""
        return stats.alpha(self.votes.values())

    @property
    def judges(self) -> list[dict[str, Any]]:
        """A row for each, under JUDGE_COLUMNS."""
        return [self._row(ballot) for ballot in self.ballots]

    def _row(self, ballot: Ballot) -> dict[str, Any]:
        answers, gold = self._answers(ballot), list(self._answers(ballot, gold=True).values())
        return {
            "judge": ballot.judge,
            "kind": "SIMULATED" if ballot.simulated else "person",
            "status": self._status(ballot),
            "gold_right": gold.count(self.key.names[0]),
            "gold_answered": len(gold),
            "votes": len(answers),
            "with_majority": sum(self.decisions[item] == answer for item, answer in answers.items()),
            "files": "; ".join(ballot.files),
        }

    @property
    def dropped(self) -> dict[str, str]:
        """Judge -> why."""
        return {row["judge"]: row["status"] for row in self.judges if row["status"] != "counted"}

    @property
    def title(self) -> str:
        is_simulated = any(ballot.simulated for ballot in self.ballots)
        return ("SIMULATED judges: " if is_simulated else "") + " against ".join(self.key.names)

    def to_csv(self, path: PathLike) -> None:
        """Write a row for each judge."""
        write_csv(path, self.judges, JUDGE_COLUMNS)

    def _paper(self) -> list[int]:
        """Its count of each answer, if it compared the same two models."""
        answers = [answer.casefold() for answer in self.counts]
        return next(([table[answer] for answer in answers] for table in PAPER if set(table) == set(answers)), [])

    def _table(self) -> pd.DataFrame:
        table, total = pd.DataFrame({"Items": self.counts}).rename_axis(columns="Better"), sum(self.counts.values())
        table[["Share", "95% interval"]] = "-"
        if total:
            intervals = [stats.wilson(count, total) for count in table["Items"]]
            table["Share"] = [f"{count / total:.2%}" for count in table["Items"]]
            table["95% interval"] = [f"{100 * low:.1f} to {100 * high:.1f}" for low, high in intervals]
        if paper := self._paper():
            table["Paper"] = [f"{count / sum(paper):.2%} ({count})" for count in paper]
        return table

    def _remarks(self) -> list[str]:
        decided, counted = sum(self.counts.values()), sum(row["status"] == "counted" for row in self.judges)
        lines = [f"Decided: {decided} of {len(self.votes)} items. Judges counted: {counted} of {len(self.ballots)}."]
        singles = [vote for votes in self.votes.values() for vote in votes]
        if counted == 1 and singles:  # one judge decides nothing, but has a preference that can be tested
            chosen = ", ".join(f"{answer} {singles.count(answer)}" for answer in self.counts)
            p = _p([singles.count(answer) for answer in self.counts])
            lines.append(f"It takes two judges to decide an item. This one alone chose: {chosen}. Sign test: {p}.")
        else:
            theirs = f" (on the paper's counts, {_p(self._paper())})" if self._paper() else ""
            lines.append(f"Sign test, without equal: {_p(list(self.counts.values()))}{theirs}.")
            alpha = (
                "undefined, as too few votes overlap or differ" if self.agreement is None else f"{self.agreement:.2f}"
            )
            lines.append(f"Agreement (Krippendorff's alpha): {alpha}.")
        return lines + [f"Dropped: {judge} {why}." for judge, why in self.dropped.items()] + self.notes

    def _call(self) -> str:
        return f"To ask for them, with gold mixed in: xk.Judge({self.study_file!r}, items={self.next_items})"

    def __repr__(self) -> str:
        lines = [self.title, "", self._table().to_string(), "", *self._remarks()]
        if self.undecided:
            lines += [f"Need another judge: {', '.join(self.undecided)}.", self._call()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        remarks = "".join(f"<li>{escape(remark)}</li>" for remark in self._remarks())
        html = f"<h4>{escape(self.title)}</h4>{self._table().to_html(border=0)}<ul>{remarks}</ul>"
        if self.undecided:
            summary = f"<summary>Items that need another judge: {len(self.undecided)}</summary>"
            html += f"<details>{summary}<p>{escape(self._call())}</p></details>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def _p(counts: list[int]) -> str:
    p = stats.sign_test(counts[0], counts[1])
    return "p < 0.0001" if p < 0.0001 else f"p = {p:.4f}"
