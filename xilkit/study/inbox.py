"""Gather what was handed in: vote files and crowd CSV, loose, in folders or in zip files."""

import lzma
import tempfile
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePosixPath

from xilkit.study import crowd
from xilkit.study.ballots import Ballot, read_ballot
from xilkit.study.reading import Key
from xilkit.study.result import JUDGE_COLUMNS

MAX_UNPACKED, MAX_MEMBERS = 500_000_000, 10_000
MAX_DEPTH = 2  # a course platform's zip may hold a student's zip
BAD_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)
OUR_TABLES = tuple(f"\ufeff{','.join(columns)}\r\n".encode() for columns in (crowd.COLUMNS, JUDGE_COLUMNS))


class Inbox:
    """A file that cannot be used gets a note, and never stops the others from being read."""

    def __init__(self, key: Key) -> None:
        self.key = key
        self.notes: list[str] = []
        self._ballots: list[Ballot] = []
        self._rejected: set[str] = set()
        self._room = MAX_UNPACKED

    @property
    def ballots(self) -> list[Ballot]:
        """Without the assignments that any file rejects, as an earlier download may still count them."""
        return [
            each for each in self._ballots if self._rejected.isdisjoint(vote.assignment for vote in each.votes.values())
        ]

    def add(self, path: Path) -> None:
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}.")
        if not path.is_dir():
            self._add_file(path, str(path), 0)
            return
        for file in sorted(path.rglob("*")):
            if not file.is_dir() and not _junk(file.relative_to(path).parts):
                self._add_file(file, str(file), 0)

    def _add_file(self, path: Path, name: str, depth: int) -> None:
        """`name` is what the instructor knows the file by, since one from a zip is read from a temporary copy."""
        try:
            notes = self._read(path, name, depth)
        except (ValueError, OSError) as error:
            notes = [f"Not counted: {error}" if str(path) in str(error) else f"Not counted: {path}: {error}"]
        self.notes += [note.replace(str(path), name) for note in notes]

    def _read(self, path: Path, name: str, depth: int) -> list[str]:
        with open(path, "rb") as file:
            start = file.read(200)
        suffix = PurePosixPath(name).suffix.lower()
        if suffix == ".zip":
            self._unpack(path, name, depth)
        elif start.startswith(OUR_TABLES) or b'"xilkit-key"' in start or b'"xilkit-study"' in start:
            pass  # these lie in the study's folder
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

    def _unpack(self, path: Path, name: str, depth: int) -> None:
        if depth >= MAX_DEPTH:
            raise ValueError(f"{path} is packed more than {MAX_DEPTH} deep. Unpack it.")
        try:
            archive = zipfile.ZipFile(path)
        except BAD_ZIP:
            raise ValueError(f"{path} is cut short, or is not a zip file. Get another copy.") from None
        with archive, tempfile.TemporaryDirectory() as folder:
            if len(archive.infolist()) > MAX_MEMBERS:
                raise ValueError(f"{path} holds more than {MAX_MEMBERS:,} files, which is the limit.")
            copy = Path(folder, "member")  # never its own name, which could lead out of the folder
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                if member.is_dir() or _junk(PurePosixPath(member.filename).parts):
                    continue
                inner = f"{name}/{member.filename}"
                if member.file_size > self._room:
                    self.notes.append(f"Not counted: {inner} passes the limit of {MAX_UNPACKED / 1e6:g} MB unpacked.")
                    continue
                self._room -= member.file_size
                try:
                    with archive.open(member) as packed:
                        copy.write_bytes(packed.read(member.file_size + 1))
                except BAD_ZIP:
                    self.notes.append(f"Not counted: {inner} is damaged or has a password. Unpack it yourself.")
                else:
                    self._add_file(copy, inner, depth + 1)


def _junk(parts: tuple[str, ...]) -> bool:
    hidden = any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in parts)
    return hidden or not parts or parts[-1].lower() in ("thumbs.db", "desktop.ini")
