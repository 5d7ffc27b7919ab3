"""The files of a published data set: in a folder, a zip file or a .tar.gz file. Nothing is unpacked to the disk."""

import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from xilkit._readers.text_files import existing_file
from xilkit._util.files import PathLike

MAX_FILES = 200_000
JUNK = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN")  # how such names begin; ~$ is an open workbook's lock file
BAD_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)
Files = dict[PurePosixPath, Path | bytes]  # by their paths inside. A folder's are read only when they are needed.


def files_in(path: PathLike, limit: int) -> Files:
    """`limit` is in bytes, for a whole archive when it is unpacked."""
    path = Path(path).expanduser()
    if path.is_dir():
        return {PurePosixPath(file.relative_to(path).as_posix()): file for file in path.rglob("*") if file.is_file()}
    return unpacked(existing_file(path, limit).read_bytes(), path, limit)


def unpacked(archive: bytes, name: PathLike, limit: int) -> Files:
    too_large = f"{name} unpacks to more than the limit of {limit / 1e6:g} MB or {MAX_FILES:,} files."
    files: Files = {}
    total = 0
    try:
        if archive.startswith(b"\x1f\x8b"):  # some browsers leave only the .tar of a .tar.gz
            archive = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(limit + 1)
        if len(archive) > limit:
            raise ValueError(too_large)
        for inside, size, member in _members(archive):
            total += size
            if total > limit or len(files) >= MAX_FILES:
                raise ValueError(too_large)
            files[PurePosixPath(inside.replace("\\", "/"))] = member.read(size)
    except (*BAD_ZIP, tarfile.TarError):
        raise ValueError(f"{name} is cut short or damaged, or is no zip or .tar.gz file. Fetch it again.") from None
    return files


def _members(archive: bytes) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and content of each file. Links are left out."""
    if archive.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            yield from ((each.filename, each.file_size, zipped.open(each)) for each in zipped.infolist())
    else:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
            for each in tar:
                if each.isfile() and (content := tar.extractfile(each)):
                    yield each.name, each.size, content


def text_of(file: Path | bytes) -> str:
    content = file if isinstance(file, bytes) else existing_file(file).read_bytes()
    return re.sub("\r\n?", "\n", content.decode("utf-8-sig", errors="replace"))


def is_junk(path: PurePosixPath | Path) -> bool:
    """What operating systems and office programs leave behind."""
    hidden = (part.startswith(JUNK) for part in path.parts if part != "..")
    return any(hidden) or path.name.lower() in ("", "thumbs.db", "desktop.ini")
