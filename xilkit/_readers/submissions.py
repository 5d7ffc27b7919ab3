"""The files that a class has handed in: loose, in folders, or in the zip file of a course platform."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from xilkit._readers.archives import BAD_ZIP, is_junk

MAX_UNPACKED, MAX_MEMBERS = 500_000_000, 10_000  # for a zip, together with all the zips in it
MAX_DEPTH = 2  # a course platform's zip may hold a student's zip
MAX_INNER_ZIP = 100_000_000
MAX_INDEX = 400 * MAX_MEMBERS  # bytes of a zip's list of files
TOO_MANY = "passes the limit of {:,} files for a zip and the zips in it. Unpack it yourself."
Found = Iterator[tuple[Path, str]]


class _Refused(Exception):
    """Its message follows the file's name."""


class _ZipOnDisk(io.BufferedReader):
    """zipfile takes in the whole list of files with one read. A million of them cost seconds, and 500 MB."""

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > MAX_INDEX:
            raise _Refused(TOO_MANY.format(MAX_MEMBERS))
        return super().read(size)


class Submissions:
    """What cannot be unpacked is named in `problems`, and never stops the rest.

    largest: the limit for one file, in bytes. A larger one in a zip is refused without being unpacked.
    """

    def __init__(self, largest: int = MAX_UNPACKED) -> None:
        self.problems: list[str] = []
        self._largest = largest

    def files(self, path: Path) -> Found:
        """Each file, and the name that the instructor knows it by. One from a zip lasts only until the next."""
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder {path}.")
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file == path or not (file.is_dir() or is_junk(file.relative_to(path))):
                self._bytes_left, self._files_left = MAX_UNPACKED, MAX_MEMBERS
                with self._noting(str(file)):
                    yield from self._opened(file, str(file), 0)

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except _Refused as refusal:
            self.problems.append(f"{name} {refusal}")
        except (*BAD_ZIP, ValueError, OverflowError):  # those two come from a damaged name or offset
            self.problems.append(f"{name} is cut short or damaged, has a password, or is not a zip file.")

    def _opened(self, path: Path, name: str, depth: int) -> Found:
        if not _is_zip(name):
            yield path, name
            return
        if depth >= MAX_DEPTH:
            raise _Refused(f"is packed more than {MAX_DEPTH} deep. Unpack it.")
        with _ZipOnDisk(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive, tempfile.TemporaryDirectory() as to:
            if len(archive.infolist()) > self._files_left:
                raise _Refused(TOO_MANY.format(MAX_MEMBERS))
            self._files_left -= len(archive.infolist())
            copy = Path(to, "member")  # never its own name, which could lead out of the folder
            for member in sorted(archive.infolist(), key=_turn):
                if not (member.filename.endswith("/") or is_junk(PurePosixPath(member.filename))):
                    with self._noting(inner := f"{name}/{member.filename}"):
                        self._unpack(archive, member, copy)
                        yield from self._opened(copy, inner, depth + 1)

    def _unpack(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, copy: Path) -> None:
        """zipfile gives no more bytes than `file_size`, so that can be trusted."""
        limit = MAX_INNER_ZIP if _is_zip(member.filename) else self._largest
        if member.file_size > limit:
            raise _Refused(f"is larger than the limit of {limit / 1e6:g} MB.")
        if member.file_size > self._bytes_left:
            raise _Refused(f"passes the limit of {MAX_UNPACKED / 1e6:g} MB unpacked.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others expand without a bound
            raise _Refused("is packed by an unusual method, such as bzip2 or LZMA. Unpack it yourself.")
        self._bytes_left -= member.file_size
        with archive.open(member) as packed, open(copy, "wb") as unpacked:
            shutil.copyfileobj(packed, unpacked)


def _turn(member: zipfile.ZipInfo) -> tuple[int, str]:
    """Zips come last, and the largest at the very end, so that none can use up the limits before the others."""
    return (member.file_size if _is_zip(member.filename) else -1), member.filename


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")
