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

import numpy as np

from xilkit._readers.text_files import existing_file
from xilkit._util.files import PathLike

MAX_DIMENSIONS, MAX_LINE = 10_000, 1_000_000
NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
Entries = Iterator[tuple[bytes, bytes]]  # each word, and its numbers. Most are never needed, so they are not parsed.


def read(path: PathLike, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """float32 (len(words), D), with zeros for the words that the file lacks, and bool (len(words),): found.

    The file is GloVe's text, or word2vec's text or binary, and may be gzipped. A word that it has only in
    other letter cases gets the first of those, which is the commonest.
    """
    with open(existing_file(path, math.inf), "rb") as file:
        try:
            return _select(gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file, words)
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{path} is cut short or damaged, or is not a GloVe or word2vec file in UTF-8: {error}. Unpack a zip "
                "file first, use fastText's .vec file, or export gensim's pickle with save_word2vec_format."
            ) from None


def _select(file: io.BufferedIOBase, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    promised, size, is_binary = _layout(file)
    words, rows = [unicodedata.normalize("NFC", word) for word in words], defaultdict(list)
    for row, word in enumerate(words):
        rows[word.lower()].append(row)

    vectors = np.zeros((len(words), size), np.float32)
    found, exact = np.zeros(len(words), bool), np.zeros(len(words), bool)
    count = 0
    for spelling, numbers in _binary(file, size) if is_binary else _lines(file, size, 2 if promised else 1):
        count += 1
        word = unicodedata.normalize("NFC", spelling.decode(errors="replace"))
        for row in rows.get(word.lower(), ()):
            if not found[row] or (word == words[row] and not exact[row]):
                vectors[row] = np.frombuffer(numbers, "<f4") if is_binary else list(map(float, numbers.split()))
                found[row], exact[row] = True, word == words[row]
    if promised not in (0, count):
        raise ValueError(f"it has {count:,} words, but its first line says {promised:,}")
    if not np.isfinite(vectors).all():
        raise ValueError("it holds NaN or infinite values")
    return vectors, found


def _layout(file: io.BufferedIOBase) -> tuple[int, int, bool]:
    """The number of words (0 if no header gives it), the dimensions, and whether binary. Moves to the first word."""
    head = file.read(MAX_LINE)
    body = head.removeprefix(codecs.BOM_UTF8).lstrip()
    header = re.match(rb"(\d+)[ \t]+(\d+)[ \t\r]*\n", body)
    body = body[header.end() :] if header else body
    file.seek(len(head) - len(body))
    numbers = sum(bool(NUMBER.fullmatch(field)) for field in body.partition(b"\n")[0].split()[1:])
    promised, size = map(int, header.groups()) if header else (0, numbers)
    if not 0 < size <= MAX_DIMENSIONS:
        raise ValueError(f"its first word has {size:,} numbers, and the limits are 1 and {MAX_DIMENSIONS:,}")
    return promised, size, numbers < size and bool(re.search(rb"[^\t\n\r -~]", body.partition(b" ")[2][: 4 * size]))


def _lines(file: io.BufferedIOBase, size: int, first: int) -> Entries:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), b""), first):
        word, _, numbers = line.rstrip().partition(b" ")
        if numbers and numbers.count(b" ") == size - 1 and b"  " not in line:
            yield word, numbers
        elif fields := line.split():  # some of GloVe's words hold spaces, such as ". . ."
            if len(fields) <= size or (len(fields) > size + 1 and NUMBER.fullmatch(fields[-size - 1])):
                raise ValueError(f"line {number} has {len(fields) - 1} numbers instead of {size}")
            yield b" ".join(fields[:-size]), b" ".join(fields[-size:])


def _binary(file: io.BufferedIOBase, size: int) -> Entries:
    """Each entry is a word, a space and `size` float32 numbers. Some writers end it with a line break."""
    pattern, rest = re.compile(rb"\n*+([^ ]*+) (.{%d})" % (4 * size), re.DOTALL), b""
    while len(rest) < MAX_LINE and (piece := file.read(2**20)):
        data, start = rest + piece, 0
        while entry := pattern.match(data, start):
            yield entry[1], entry[2]
            start = entry.end()
        rest = data[start:]
