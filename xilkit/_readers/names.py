"""Which picture a name means, in a table or in a labelling tool's export.

The name may lack its suffix or its folders, be spelled in another case, or have got a hash from the tool.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import unquote

from xilkit._readers.labels import plain_label
from xilkit._readers.photos import OTHER_PICTURES
from xilkit._readers.splits import PART_NAMED
from xilkit._util.words import folded

CONVERTED = "|".join(suffix[1:] for suffix in sorted(OTHER_PICTURES))  # a tool may name the file that it was made from
SUFFIX = re.compile(rf"\.(jpe?g|jfif|jp2|png|bmp|gif|tiff?|webp|p[gp]m|{CONVERTED})$", re.IGNORECASE)
ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp))*\.rf\.[0-9a-z]+$", re.IGNORECASE)  # leaf_jpg.rf.HASH
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
BEFORE = re.compile(rf"^({UUID}|[0-9a-f]{{8,}})[-_]+")  # Label Studio's HASH-leaf
AFTER = re.compile(rf"[-_.]({UUID}|(?=\d*[a-f])[0-9a-f]{{8,}})$")  # with a letter, or it may be a date


def stem_of(name: str) -> str:
    return posixpath.splitext(name)[0]


class Names:
    """`pictures` are paths inside one folder, with / between their parts."""

    def __init__(self, pictures: Sequence[str]) -> None:
        self.pictures = set(pictures)
        self.folders = {part for name in pictures for part in folded(name).split("/")[:-1]}

    def matches(self, written: str, is_elsewhere: bool = False) -> list[str]:
        """The pictures that a name may mean.

        is_elsewhere: it is a path in another tool's export, which has folders and suffixes of its own
        """
        written = posixpath.normpath(written.replace("\\", "/"))
        bare = SUFFIX.sub("", written)
        for spelling in (written, bare) if is_elsewhere else (written,):
            if found := self._by_path(spelling, is_elsewhere):
                return found
        folder, stem = f"/{bare}".split("/")[-2:]
        if not (is_elsewhere or has_hash(stem)):
            return []
        # A tool may have added a hash, changed the punctuation, and made parts of its own.
        stem = ROBOFLOW.sub("", stem)
        keys = map(_words, (stem, BEFORE.sub("", stem), AFTER.sub("", stem)))
        found = next((self._by_words[key] for key in keys if key and key in self._by_words), [])
        return [each for each in found if folded(folder) in PART_NAMED or self._may_lie_in(each, folded(folder))]

    def _by_path(self, written: str, is_elsewhere: bool) -> list[str]:
        """Those that share the longest end of the path."""
        if written in self.pictures:
            return [written]
        *folders, name = folded(written).split("/")
        keys = "/".join([*folders[-1:], name]), name, f"/{plain_label(name)}"
        fits = {}
        for picture in next((self._by_name[key] for key in keys if key in self._by_name), []):
            pairs = list(zip(folders[::-1], folded(picture).split("/")[-2::-1], strict=False))
            agree = next((count for count, (theirs, ours) in enumerate(pairs) if theirs != ours), len(pairs))
            if agree == len(pairs) or (is_elsewhere and self._may_lie_in(picture, pairs[agree][0])):
                fits[picture] = agree, posixpath.basename(written) in _spellings(picture)
        best = max(fits.values(), default=None)
        return [picture for picture, fit in fits.items() if fit == best]

    def _may_lie_in(self, picture: str, folder: str) -> bool:
        """dogs/7 is not cats/7, but masks/7 may be."""
        return folder not in self.folders or folder in folded(picture).split("/")[:-1]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for picture in sorted(self.pictures):
            parent, (name, stem) = f"./{folded(picture)}".split("/")[-2], _spellings(folded(picture))
            # With the parent too: class folders often number their pictures alike, and trying each would be slow.
            for key in {name, stem, f"{parent}/{name}", f"{parent}/{stem}", f"/{plain_label(stem)}"}:
                found[key].append(picture)  # the last, since spreadsheets turn 007 into 7
        return found

    @cached_property
    def _by_words(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for picture in sorted(self.pictures):
            found[_words(_spellings(picture)[1])].append(picture)
        return found


def has_hash(stem: str) -> bool:
    return any(pattern.search(stem) for pattern in (ROBOFLOW, BEFORE, AFTER))


def _spellings(picture: str) -> tuple[str, str]:
    return posixpath.basename(picture), stem_of(posixpath.basename(picture))


def _words(stem: str) -> str:
    """The same for "Leaf (2)", "leaf_2", "Leaf%20(2)" and Roboflow's "Leaf-2-_jpg.rf.HASH"."""
    return " ".join(re.findall(r"[^\W_]+", folded(unquote(ROBOFLOW.sub("", stem)))))
