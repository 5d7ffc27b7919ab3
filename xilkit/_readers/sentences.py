"""Texts as sentences and words, and which sentences a marked passage touches."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

Span = tuple[int, int]  # of characters; the end is exclusive

TAG = re.compile(r"<(/?)(R|POS|NEG)>", re.IGNORECASE)
BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
PARAGRAPH = re.compile(r"\S.*+(?:\n[^\S\n]*+\S.*+)*+")
BULLET = re.compile(r"[-*•–] |\d{1,2}[.)] ")
# A run of stops, which tokenisers space out, with the brackets and quotes that close after it.
STOP = re.compile(r"""([.!?…。！？؟।](?:\s*+[.!?…。！？؟।])*+)(?:["'“»«]|\s*+(?:[)\]”」』）]|''(?!\w))|’)*+""")
LONE_QUOTE = re.compile(r'\s++"(?:\s*+\))?(?!\S)')
LAST_WORD = re.compile(r"[\w'’-]*+")
NEXT_WORD = re.compile(r"\s*+(\w{0,20})(.?)")
LETTER = re.compile(r"[^\W_]")
NEVER_LAST = re.compile(r"mrs?|ms|dr|prof|st|mt|sgt|lt|maj|col|capt|gen|rev|sen|gov|vs|cf|approx|feat|ph")
SELDOM_LAST = re.compile(r"etc|jr|sr|inc|ltd|co|corp|bros|dept|ave|al|esp|incl")
BEFORE_NUMBER = re.compile(r"no|nos|vol|figs?|eq|pp|ch|pt|jan|feb|mar|apr|aug|sept?|oct|nov|dec|\d+")
OPENERS = re.compile(r"The|This|That|It|He|She|They|We|I|But|And|Then|There")


@dataclass(frozen=True)
class Text:
    """`rationales` are sentence numbers, or None if nobody annotated the text.

    `part` is "train", "val", "test", a fold from "0" to "9", or None.
    """

    name: str
    sentences: tuple[str, ...]
    label: str
    rationales: frozenset[int] | None = None
    part: str | None = None


def split_sentences(text: str) -> tuple[str, ...]:
    """The sentences of prose, or of lower-case tokens , spaced like these . Each is on one line."""
    return split_marked(text, [])[0]


def split_marked(text: str, marks: Iterable[Span]) -> tuple[tuple[str, ...], frozenset[int]]:
    """The sentences, and the numbers of those that have a marked word. The marks move no boundary."""
    text = without_breaks(text)
    spans = [span for block in _blocks(text) for span in _sentences(text, *block)]
    ends = [end for _, end in spans]
    marked: set[int] = set()
    for start, end in marks:
        touched = range(bisect_right(ends, start), min(bisect_right(ends, end - 1) + 1, len(spans)))
        pieces = {i: text[max(start, spans[i][0]) : min(end, spans[i][1])] for i in touched}
        # A neighbour's full stop is often marked by accident, but a lone :-) is meant.
        marked.update([i for i in touched if LETTER.search(pieces[i])] or [i for i in touched if pieces[i].strip()])
    return tuple(" ".join(text[start:end].split()) for start, end in spans), frozenset(marked)


def without_breaks(text: str) -> str:
    """Each <br /> becomes an empty line of as many characters, so that spans stay valid."""
    return BREAK.sub(lambda tag: "\n\n".ljust(len(tag[0])), text)


def without_tags(text: str, where: str) -> tuple[str, list[Span]]:
    """The text without its <R>, <POS> and <NEG> tags, and the spans of it that they enclosed."""
    first, *rest = TAG.split(text)
    spans = []
    opened = ""  # the name of the tag that is open
    start, length = 0, len(first)
    for closes, name, after in zip(rest[::3], map(str.upper, rest[1::3]), rest[2::3], strict=True):
        if opened and not closes:
            raise ValueError(f"{where} has <{name}> inside <{opened}>. Close one tag before opening the next.")
        if closes and name != opened:
            raise ValueError(f"{where} has </{name}> without a <{name}> before it. Add or delete a tag.")
        if closes:
            spans.append((start, length))
        opened = "" if closes else name
        start, length = length, length + len(after)
    if opened:
        raise ValueError(f"{where} has a <{opened}> that is never closed. Add </{opened}>.")
    return first + "".join(rest[2::3]), spans


def _blocks(text: str) -> Iterator[Span]:
    """The stretches between those line breaks that are more than hard wrapping."""
    cased = not text.islower()
    for paragraph in PARAGRAPH.finditer(text):
        start = end = paragraph.start()
        if "\n" in paragraph[0]:
            raw = paragraph[0].split("\n")
            lines = [" ".join(line.split()) for line in raw]
            width, prose = max(map(len, lines)), STOP.search(paragraph[0]) is not None
            for number, (line, following) in enumerate(pairwise(lines)):
                end += len(raw[number]) + 1
                if not _wrapped(line, following, width if prose else 0, cased):
                    yield start, end
                    start = end
        yield start, paragraph.end()


def _wrapped(line: str, following: str, width: int, cased: bool) -> bool:
    if BULLET.match(following):
        return False
    if line.endswith(",") or (cased and following[0].islower()):
        return True
    next_word_would_not_fit = len(line) + len(following.partition(" ")[0]) >= 0.85 * width
    return 40 <= width <= 140 and next_word_would_not_fit


def _sentences(text: str, start: int, end: int) -> Iterator[Span]:
    block, cuts = text[start:end], [0]
    quotes, counted = 0, 0  # how many quotes lie before which place
    for stop in STOP.finditer(block):
        cut = stop.end()
        quote = LONE_QUOTE.match(block, cut)
        if quote:  # between spaces, only counting tells whether it opens or closes
            quotes += block.count('"', counted, cut)
            counted = cut
            if quotes % 2 == 1:
                cut = quote.end()
        if _ends_sentence(block, stop, cut, cuts[-1]):
            cuts.append(cut)
    if len(cuts) > 1 and not LETTER.search(block, cuts[-1]):
        cuts.pop()
    return ((start + first, start + last) for first, last in pairwise([*cuts, len(block)]))


def _ends_sentence(block: str, stop: re.Match[str], cut: int, start: int) -> bool:
    marks, before = stop[1], block[max(start, stop.start() - 16) : stop.start()].rstrip()
    if marks[-1] in "。！？":
        return True
    if not block[cut : cut + 1].isspace() or not before or before[-1] in "([":  # as in 3.5, a.org and (!)
        return False
    following, sign = NEXT_WORD.match(block, cut).groups()  # type: ignore[union-attr]
    if not following and sign in ",;:.!?":
        return False
    if marks[-1] == "…" or (marks[-1] == "." and marks.count(".") > 1):
        return following[:1].isupper()
    if marks != ".":  # "Why?" she asked.
        return not (following.islower() and cut > stop.end(1) and not block[stop.end(1)].isspace())
    word = LAST_WORD.match(before[::-1])[0][::-1].lower()  # type: ignore[index]
    if NEVER_LAST.fullmatch(word) or following in ("com", "org"):
        return False
    if len(word) == 1 and word.isalpha() and not before.endswith(" I"):  # an initial, or the end of U.S. or e.g.
        return bool(OPENERS.fullmatch(following)) and not before.endswith(("e.g", "i.e"))
    if SELDOM_LAST.fullmatch(word):
        return following[:1].isupper()
    if word.isdigit() and len(word) < 3 and word == before.lstrip():  # the number of an item in a list
        return False
    spaced = block[stop.start() - 1].isspace()  # tokenisers write 3.5 as 3 . 5
    return not (following[:1].isdigit() and BEFORE_NUMBER.fullmatch(word) and (spaced or not word.isdigit()))
