"""Gather what was handed in: vote files and crowd CSV, loose, in folders or in zip files."""

from dataclasses import replace
from pathlib import Path, PurePosixPath

from xilkit._readers.submissions import Submissions
from xilkit.study import crowd
from xilkit.study.ballots import Ballot, read_ballot
from xilkit.study.reading import Key
from xilkit.study.result import JUDGE_COLUMNS

OUR_TABLES = tuple(f"\ufeff{','.join(columns)}\r\n".encode() for columns in (crowd.COLUMNS, JUDGE_COLUMNS))


class Inbox:
    """A file that cannot be used gets a note, and never stops the others from being read."""

    def __init__(self, key: Key) -> None:
        self.key = key
        self.notes: list[str] = []
        self._ballots: list[Ballot] = []
        self._rejected: set[str] = set()
        self._submissions = Submissions()

    @property
    def ballots(self) -> list[Ballot]:
        """Without the assignments that any file rejects, as an earlier download may still count them."""
        return [
            each for each in self._ballots if self._rejected.isdisjoint(vote.assignment for vote in each.votes.values())
        ]

    def add(self, path: Path) -> None:
        for file, name in self._submissions.files(path):
            self._add_file(file, name)
        self.notes += [f"Not counted: {problem}" for problem in self._submissions.problems]
        self._submissions.problems.clear()

    def _add_file(self, path: Path, name: str) -> None:
        """`name` is what the instructor knows the file by, since one from a zip is read from a temporary copy."""
        try:
            notes = self._read(path, name)
        except (ValueError, OSError) as error:
            notes = [f"Not counted: {error}" if str(path) in str(error) else f"Not counted: {path}: {error}"]
        self.notes += [note.replace(str(path), name) for note in notes]

    def _read(self, path: Path, name: str) -> list[str]:
        with open(path, "rb") as file:
            start = file.read(200)
        suffix = PurePosixPath(name).suffix.lower()
        if start.startswith(OUR_TABLES) or b'"xilkit-key"' in start or b'"xilkit-study"' in start:  # our own files
            if b'"xilkit-study"' in start and not path.with_name("key.json").exists():
                raise ValueError(f"{path} is the study, not a judge's votes. Ask for the file from Download.")
        elif suffix == ".json" or start.lstrip(b"\xef\xbb\xbf\xfe\xff\0 \t\r\n").startswith(b"{"):
            ballot = read_ballot(path)
            if ballot.study != self.key.study:
                raise ValueError(f"{path} is of another study ({ballot.study[:20]!r}, not {self.key.study!r}).")
            if unknown := [item for item in ballot.votes if item not in self.key.items]:
                raise ValueError(f"{path} is damaged: the study has no item {unknown[0][:40]!r}.")
            self._ballots.append(replace(ballot, files=[name]))
        else:
            results = crowd.read_results(path, self.key)
            self._ballots += [replace(ballot, files=[name]) for ballot in results.ballots]
            self._rejected |= results.rejected
            return results.notes
        return []
