"""The vectors of chosen words, from a GloVe or word2vec file of any size."""

import codecs
import gzip
import io
import math
import re
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from xilkit._readers.text_files import existing_file
from xilkit._util.files import PathLike

MAX_DIMENSIONS = 10_000
MAX_LINE = 1_000_000
MAX_WORD = 10_000
EXPORT = "Export it with gensim's save_word2vec_format."
OTHER_FORMATS = {
    rb"\x80[\x02-\x05]|c[\w.]+\n\w+\n": f"a pickle, which could run code and is never opened. {EXPORT}",
    rb"\x93NUMPY": f"a NumPy array, which has no words. {EXPORT}",
    rb"\xba\x16\x4f\x2f": "a fastText model. Use the .vec file that comes with it.",
    rb"PK\x03\x04": "a zip file. Unpack it, and pass one of its files.",
    rb"\xff\xfe|\xfe\xff": "in UTF-16. Save it in UTF-8.",
}
NUMBER = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
Entry = tuple[str, bytes, bytes]  # its place for a message, its word, and its numbers, still unparsed


def read(path: PathLike, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """float32 (len(words), D), with zeros for the words that the file lacks, and bool (len(words),): found.

    The file is GloVe's text, or word2vec's text or binary, and may be gzipped. A word that it has only in
    other letter cases gets the first of those, which is the commonest.
    """
    path = existing_file(path, math.inf)
    with open(path, "rb") as file:
        try:
            return _select(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file, words, path)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError(f"{path} is cut short or damaged. Fetch it again.") from None


def _select(file: io.BufferedIOBase, words: Sequence[str], path: Path) -> tuple[np.ndarray, np.ndarray]:
    promised, size, binary = _layout(file, path)
    words = [unicodedata.normalize("NFC", word) for word in words]
    rows = defaultdict(list)
    for row, word in enumerate(words):
        rows[word.lower()].append(row)

    vectors = np.zeros((len(words), size), np.float32)
    found, exact = np.zeros(len(words), bool), np.zeros(len(words), bool)
    first_line = 1 if promised is None else 2
    count = 0
    for place, spelling, numbers in _binary(file, size, path) if binary else _lines(file, size, first_line, path):
        count += 1
        word = unicodedata.normalize("NFC", spelling.decode(errors="replace"))
        for row in rows.get(word.lower(), ()):
            if not found[row] or (word == words[row] and not exact[row]):
                vectors[row] = _vector(numbers, binary, f"{path}, {place}")
                found[row], exact[row] = True, word == words[row]
    if promised not in (None, count):
        raise ValueError(f"{path} has {count:,} words, but its first line says {promised:,}. It may be cut short.")
    return vectors, found


def _layout(file: io.BufferedIOBase, path: Path) -> tuple[int | None, int, bool]:
    """The number of words if a header gives it, the dimensions, and whether binary. Moves to the first word."""
    head = file.read(MAX_LINE)
    for start, kind in OTHER_FORMATS.items():
        if re.match(start, head):
            raise ValueError(f"{path} is {kind}")
    top = len(head) - len(head.removeprefix(codecs.BOM_UTF8).lstrip())
    header = re.match(rb"(\d{1,12})[ \t]+(\d{1,12})[ \t\r]*\n", head[top:])
    top += header.end() if header else 0
    fields = head[top:].partition(b"\n")[0].split()
    numbers = len(list(takewhile(NUMBER.fullmatch, reversed(fields[1:]))))
    size = int(header[2]) if header else numbers
    if not size:
        raise ValueError(f"{path} is not a GloVe or word2vec file: it must start with a word and its numbers.")
    if size > MAX_DIMENSIONS:
        raise ValueError(f"{path} has vectors of {size:,} numbers, and the limit is {MAX_DIMENSIONS:,}.")
    first_vector = head[top:].partition(b" ")[2][: 4 * size]
    file.seek(top)
    binary = numbers < size and re.search(rb"[^\t\n\r -~]", first_vector) is not None
    return int(header[1]) if header else None, size, binary


def _lines(file: io.BufferedIOBase, size: int, first: int, path: Path) -> Iterator[Entry]:
    for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE), b""), first):
        if len(raw) == MAX_LINE:
            raise ValueError(f"{path}, line {number} is longer than the limit of {MAX_LINE:,} bytes.")
        line = raw.rstrip()
        word, _, numbers = line.partition(b" ")
        if numbers.count(b" ") != size - 1 or b"  " in line or not numbers:  # rare, so most lines are never split
            fields = line.split()
            if not fields:
                continue
            # Some of GloVe's words hold spaces, such as ". . .".
            if len(fields) <= size or (len(fields) > size + 1 and NUMBER.fullmatch(fields[-size - 1])):
                raise ValueError(
                    f"{path}, line {number} has {len(fields) - 1} numbers instead of {size}. "
                    "The file is cut short or damaged."
                )
            word, numbers = b" ".join(fields[:-size]), b" ".join(fields[-size:])
        yield f"line {number}", word, numbers


def _binary(file: io.BufferedIOBase, size: int, path: Path) -> Iterator[Entry]:
    """Each entry is a word, a space and `size` float32 numbers. Some writers end it with a line break."""
    pattern = re.compile(rb"\n*+([^ ]*+) (.{%d})" % (4 * size), re.DOTALL)
    rest, count = b"", 0
    for chunk in iter(lambda: file.read(1 << 20), b""):
        data, start = rest + chunk, 0
        while entry := pattern.match(data, start):
            count += 1
            yield f"word {count}", entry[1], entry[2]
            start = entry.end()
        rest = data[start:]
        if len(rest) > MAX_WORD + 4 * size:
            break
    if rest.strip():
        raise ValueError(f"{path} is cut short or damaged after {count:,} words. Fetch it again.")


def _vector(numbers: bytes, binary: bool, where: str) -> np.ndarray:
    try:
        vector = np.frombuffer(numbers, "<f4") if binary else np.array([float(n) for n in numbers.split(b" ")])
    except ValueError:
        raise ValueError(f"{where} has something other than numbers after its word.") from None
    if not (np.abs(vector) <= np.finfo(np.float32).max).all():
        raise ValueError(f"{where} holds NaN or infinite values.")
    return vector
