"""Where a user's file enters: its size is checked, and its bytes become text."""

import re
import warnings
from pathlib import Path

import chardet

from xilkit._util.files import PathLike

MAX_BYTES = 500_000_000
# Unicode, and the code pages that Windows saves in. Rarer ones would only add wrong guesses.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += [f"cp{page}" for page in (*range(1250, 1258), 874, 932, 949)] + ["gb18030", "big5hkscs"]
WAY_OUT = "save it as UTF-8, or name the encoding of a table with encoding="


def existing_file(path: PathLike, limit: float = MAX_BYTES) -> Path:
    """`limit` is in bytes."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder, not a file." if path.is_dir() else f"There is no file {path}.")
    size = path.stat().st_size
    if size > limit:
        raise ValueError(f"{path} has {size / 1e6:,g} MB, and the limit is {limit / 1e6:,g} MB. Use a part of it.")
    return path


def read_text(path: PathLike, limit: int = MAX_BYTES, *, encoding: str | None = None) -> str:
    """The text of a file, with \\n between its lines. Its encoding is guessed, unless it is given."""
    text, _ = decoded(existing_file(path, limit).read_bytes(), path, encoding)
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if "```" in text:  # it may have been copied from a page, with its code fence
        text = re.sub(r"\A```\w*(?=\n)|\n```\s*\Z", "", text)
    return text


def decoded(data: bytes, name: PathLike, encoding: str | None = None) -> tuple[str, str]:
    """The text with its own line ends, and its encoding."""
    used = encoding or chardet.detect(data, max_bytes=MAX_BYTES, include_encodings=ENCODINGS)["encoding"]
    try:
        text = data.decode(used) if used else None
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{name} cannot be read as text ({error}). To read it, {WAY_OUT}.") from None
    if text is None or "\0" in text:
        raise ValueError(f"{name} is a binary or damaged file, not text. Save a spreadsheet as CSV or as .xlsx.")
    if not (encoding or text.isascii() or str(used).lower().startswith("utf")):
        advice = f"If its letters look wrong, {WAY_OUT}."
        warnings.warn(f"{name} was read as {used}, which is a guess. {advice}", stacklevel=4)
    return text, str(used)
