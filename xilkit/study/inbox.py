"""Gather what was handed in: vote files and a crowd's tables, loose, in folders or in zip files."""

import re
from collections import defaultdict
from pathlib import Path

from xilkit._readers.submissions import Submissions
from xilkit._readers.tables import read_table
from xilkit._util.stored import damaged
from xilkit.study.crowd import ITEM_COLUMNS, JUDGE_COLUMNS
from xilkit.study.formats import Ballot, Key, Side, Vote, identity, read_ballot, tidy

OUR_TABLES = tuple(f"\ufeff{','.join(columns)}\r\n".encode() for columns in (ITEM_COLUMNS, JUDGE_COLUMNS))
REQUIRED = {
    "judge": ["WorkerId", "judge", "worker", "judge_id", "annotator", "name"],
    "item": ["Input.item", "item", "item_id"],
    "answer": ["Answer.choice", "answer", "choice", "vote"],
}
OPTIONAL = {"status": ["AssignmentStatus", "status"], "reject": ["Reject"], "assignment": ["AssignmentId"]}
SPELLINGS: dict[Side, str] = {"a": "first a 1 1.0 1,0 left", "b": "second b 2 2.0 2,0 right", "equal": "equal same tie"}
ANSWERS = {word: side for side, words in SPELLINGS.items() for word in words.split()}
Found = tuple[list[Ballot], list[str]]  # ballots, and notes for the instructor


def gather(places: list[Path], key: Key, encoding: str | None) -> Found:
    """A file that cannot be used gets a note, and never stops the others from being read."""
    submissions, ballots, notes = Submissions(), [], []
    rejected: set[str] = set()  # a rejection holds in all files, as an earlier download may still count that assignment
    for path, name in (file for place in places for file in submissions.files(place)):
        try:
            found, remarks = _read(path, name, key, encoding, rejected)
        except (ValueError, OSError) as error:
            found, remarks = (
                [],
                [f"Not counted: {error}" if str(path) in str(error) else f"Not counted: {path}: {error}"],
            )
        ballots += [ballot.model_copy(update={"files": [name]}) for ballot in found]
        notes += [note.replace(str(path), name) for note in remarks]  # a file from a zip is read from a temporary copy
    notes += [f"Not counted: {problem}" for problem in submissions.problems]
    return [ballot for ballot in ballots if not ballot.assignment or ballot.assignment not in rejected], notes


def _read(path: Path, name: str, key: Key, encoding: str | None, rejected: set[str]) -> Found:
    with open(path, "rb") as file:
        start = file.read(200)
    if b'"xilkit-study"' in start and not path.with_name("key.json").exists():
        raise ValueError(f"{path} is the study, not a judge's votes. Ask for the file from Download.")
    if start.startswith(OUR_TABLES) or b'"xilkit-key"' in start or b'"xilkit-study"' in start:
        return [], []  # our own files hold no votes
    if not (name.lower().endswith(".json") or start.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{")):
        return _read_crowd(path, key, encoding, rejected)
    ballot = read_ballot(path)
    if ballot.study != key.study:
        raise ValueError(f"{path} is of another study ({ballot.study[:20]!r}, not {key.study!r}).")
    if unknown := ballot.votes.keys() - key.items:
        raise damaged(path, f"the study has no item {min(unknown)[:40]!r}")
    return [ballot], []


def _read_crowd(path: Path, key: Key, encoding: str | None, rejected: set[str]) -> Found:
    """A ballot for each row that can be counted. Rejected assignments are added to `rejected`."""
    ballots, left_out = [], defaultdict(list)  # a cause -> its lines
    for row in read_table(path, REQUIRED, OPTIONAL, encoding=encoding):
        # A spreadsheet may keep the apostrophe that stopped a name from being a formula.
        judge, assignment = tidy(re.sub(r"^'(?=[=+@-])", "", row["judge"])), row.get("assignment", "")
        item, answer = identity(row["item"]), identity(row["answer"]).rstrip(".")
        if identity(row.get("status", "")) == "rejected" or row.get("reject"):
            rejected.add(assignment)
            left_out["the assignment was rejected"].append(row.line)
        elif not judge:
            left_out["no judge is named"].append(row.line)
        elif item not in key.items:
            left_out["the item is not of this study"].append(row.line)
        elif answer not in ANSWERS:
            left_out[f"the answer {answer[:40]!r} is not first, second or equal"].append(row.line)
        else:
            votes = {item: Vote(side=ANSWERS[answer], time=0)}
            ballots.append(Ballot(study=key.study, judge=judge, simulated=False, votes=votes, assignment=assignment))
    notes = [] if ballots or left_out else [f"{path} has no rows under its headings."]
    for cause, (first, *more) in left_out.items():
        notes.append(f"{path}, line {first}{f' and {len(more)} more' if more else ''}: not counted, as {cause}.")
    return ballots, notes
