"""The files that a class has handed in: loose, in folders, or in the zip file of a course platform."""

import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MAX_UNPACKED, MAX_MEMBERS = 500_000_000, 10_000
MAX_DEPTH = 2  # a course platform's zip may hold a student's zip
BAD_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


class Submissions:
    """What cannot be unpacked is named in `problems`, and never stops the rest."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self._room = MAX_UNPACKED

    def files(self, path: Path) -> Iterator[tuple[Path, str]]:
        """Each file, and the name that the instructor knows it by. One from a zip lasts only until the next."""
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}.")
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file == path or not (file.is_dir() or _junk(file.relative_to(path).parts)):
                yield from self._opened(file, str(file), 0)

    def _opened(self, path: Path, name: str, depth: int) -> Iterator[tuple[Path, str]]:
        if not name.lower().endswith(".zip"):
            yield path, name
        elif depth >= MAX_DEPTH:
            self.problems.append(f"{name} is packed more than {MAX_DEPTH} deep. Unpack it.")
        else:
            try:
                archive = zipfile.ZipFile(path)
            except BAD_ZIP:
                self.problems.append(f"{name} is cut short, or is not a zip file. Get another copy.")
                return
            with archive:
                yield from self._members(archive, name, depth)

    def _members(self, archive: zipfile.ZipFile, name: str, depth: int) -> Iterator[tuple[Path, str]]:
        if len(archive.infolist()) > MAX_MEMBERS:
            self.problems.append(f"{name} holds more than {MAX_MEMBERS:,} files, which is the limit.")
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "member")  # never its own name, which could lead out of the folder
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                if member.is_dir() or _junk(PurePosixPath(member.filename).parts):
                    continue
                inner = f"{name}/{member.filename}"
                if member.file_size > self._room:
                    self.problems.append(f"{inner} passes the limit of {MAX_UNPACKED / 1e6:g} MB unpacked.")
                    continue
                self._room -= member.file_size
                try:
                    with archive.open(member) as packed:
                        copy.write_bytes(packed.read(member.file_size + 1))
                except BAD_ZIP:
                    self.problems.append(f"{inner} is damaged or has a password. Unpack it yourself.")
                else:
                    yield from self._opened(copy, inner, depth + 1)


def _junk(parts: tuple[str, ...]) -> bool:
    hidden = any(part == "__MACOSX" or (part.startswith(".") and part != "..") for part in parts)
    return hidden or not parts or parts[-1].lower() in ("thumbs.db", "desktop.ini")
