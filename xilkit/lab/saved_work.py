"""All that a Lab has to keep, as items that can be saved one by one, and merged with any other copy of the file.

An item's version counts the changes that each Lab has made to it. So of two copies of an item, either one has all the
changes of the other and replaces it, or they are joined. No clock is needed, and an older copy can undo nothing.
What the learner removes stays as an item with no value, so that it does not come back.
"""

import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar
from weakref import WeakKeyDictionary

from xilkit._util.words import counted
from xilkit.lab.entries import Entry
from xilkit.lab.pictures import Pictures
from xilkit.lab.rows import Figures, Row
from xilkit.obtain.feedback import Correction

WEIGHT_BYTES = 500_000_000  # in all; further rows are kept without their weights
SAID = ("fine", "ignored")  # a name in either set is an item "figures/SET/NAME"
Version = dict[str, int]
Value = Entry | Row | Figures | None
V = TypeVar("V")


@dataclass(frozen=True)
class Item:
    version: Version
    value: Value


@dataclass
class Contents:
    corrections: dict[int, Correction]
    rows: list[Row]
    fine: frozenset[str] = frozenset()  # the names of the audit's cards that the learner has accepted
    ignored: frozenset[str] = frozenset()  # as in `Feedback`


def includes(version: Version, other: Version) -> bool:
    return all(version.get(lab, 0) >= changes for lab, changes in other.items())


class SavedWork:
    """Its keys are "entry/PICTURE", "row/ID" and "figures/ID/NAME"."""

    def __init__(self, pictures: Pictures) -> None:
        self.task, self.pictures = pictures.task, pictures
        self.items: dict[str, Item] = {}
        self.too_large = ""  # the latest row whose weights found no room
        self.damage = ""  # of the file that it was read from
        self._lab = uuid.uuid4().hex[:8]
        self._keys: dict[int, str] = {}  # by image
        self._keys_given: set[str] = set()
        self._sources: WeakKeyDictionary[Correction, tuple[int, Entry]] = WeakKeyDictionary()
        # What the Lab held when it was last noted: its corrections, and the keys of all else.
        self.corrections: dict[int, Correction] = {}
        self._held: set[str] = set()

    def value(self, key: str) -> Value:
        return self.items[key].value if key in self.items else None

    def values(self, kind: type[V]) -> dict[str, V]:
        return {key: item.value for key, item in self.items.items() if isinstance(item.value, kind)}

    def change(self, key: str, value: Value) -> None:
        version = self.items[key].version if key in self.items else {}
        self.items[key] = Item(version | {self._lab: version.get(self._lab, 0) + 1}, value)

    def lacks(self, key: str, version: Version) -> bool:
        return key not in self.items or not includes(self.items[key].version, version)

    def merge(self, items: Mapping[str, Item]) -> None:
        """Take over the changes of another copy."""
        for key, theirs in items.items():
            if not self.lacks(key, theirs.version):
                continue
            ours = self.items.get(key)
            if ours is None or includes(theirs.version, ours.version):
                self.items[key] = theirs
                continue
            value = ours.value or theirs.value
            if isinstance(ours.value, Entry) and isinstance(theirs.value, Entry):
                value = ours.value.joined(theirs.value)
            self.items[key] = Item(dict(Counter(ours.version) | Counter(theirs.version)), value)  # | takes the larger
            self.change(key, value)

    # From the Lab to the items

    def note(self, held: Contents) -> None:
        """Make items of whatever the Lab has changed since the last time."""
        for index in held.corrections | self.corrections:
            if held.corrections.get(index) is not self.corrections.get(index):
                self._note_correction(index, held.corrections.get(index))
        others: dict[str, Value] = {
            f"figures/{kind}/{name}": Figures("", {}) for kind in SAID for name in getattr(held, kind)
        }
        for row in held.rows:
            others[f"row/{row.id}"] = row
            others |= {f"figures/{row.id}/{name}": figures for name, figures in row.figures.items()}
        for key, value in others.items():
            if self.value(key) is None:
                self.change(key, self._within_limit(value) if isinstance(value, Row) else value)
        for key in filter(self.value, self._held - others.keys()):
            self.change(key, None)
        self.corrections, self._held = dict(held.corrections), set(others)

    def _within_limit(self, row: Row) -> Row:
        rows = [*self.values(Row).values(), row]
        if sum(array.nbytes for each in rows for array in each.weights.values()) <= WEIGHT_BYTES:
            return row
        self.too_large = row.name
        return replace(row, weights={})

    def _note_correction(self, index: int, correction: Correction | None) -> None:
        key = self._key_of(index)
        old, entry = self.value(key), None if correction is None else self.entry(index, correction)
        if isinstance(old, Entry) and self._has_no_class(old) and (entry is None or entry.label is None):
            # The learner has not seen that label, so cannot have taken it away.
            entry = (entry or self.entry(index, Correction())).model_copy(update={"label": old.label})
            if correction:
                self._sources[correction] = index, entry
        self.change(key, entry)

    def _key_of(self, index: int) -> str:
        if index not in self._keys:
            key = f"entry/{self.pictures[index].key}"
            while self.value(key) or key in self._keys_given:  # to a picture that has been renamed since
                key += "+"
            self._keys[index] = key
            self._keys_given.add(key)
        return self._keys[index]

    def entry(self, index: int, correction: Correction) -> Entry:
        """The one that it came from, if any, since that has the masks at the size that they were painted at."""
        known = self._sources.get(correction)
        if known is None or known[0] != index:
            known = self._sources[correction] = index, Entry.of(correction, self.pictures[index], self.task)
        return known[1]

    # From the items to the Lab

    def contents(self) -> Contents:
        """What the Lab is to hold from now on. A correction that has not changed is the same object as before."""
        corrections, entries = {}, self.values(Entry)
        for index, key in self._places(entries).items():
            self._keys[index], old = key, self.corrections.get(index)
            self._keys_given.add(key)
            correction = old if old and self.entry(index, old) is entries[key] else entries[key].correction(self.task)
            self._sources[correction] = index, entries[key]
            if not says_nothing(correction):
                corrections[index] = correction
        self.corrections = dict(corrections)

        rows = {row.id: row for row in self.values(Row).values()}
        said = dict.fromkeys(SAID, frozenset[str]())
        for key, figures in self.values(Figures).items():
            _, owner, name = key.split("/", 2)
            if owner in rows:
                rows[owner].figures[name] = figures
            elif owner in said:
                said[owner] |= {name}
        return Contents(corrections, list(rows.values()), **said)

    def _places(self, entries: dict[str, Entry]) -> dict[int, str]:
        """By image, the key of its entry. Where two would fit one image, its content counts for more than its name."""
        places: dict[int, str] = {}
        for key, entry in entries.items():
            index = self.pictures.find(entry.picture, places)
            if index is None:
                continue
            if index not in places or not self.pictures.is_same(index, entries[places[index]].picture):
                places[index] = key
        return places

    def _has_no_class(self, entry: Entry) -> bool:
        return entry.label is not None and entry.label not in map(str, self.task.classes)

    def restored(self, entries: list[Entry]) -> Mapping[int, Correction] | None:
        """None unless all of their pictures are here."""
        found = {self.pictures.find(entry.picture): entry for entry in entries}
        if None in found:
            return None
        return {index: entry.correction(self.task) for index, entry in found.items() if index is not None}

    def _unseen(self) -> tuple[dict[str, Entry], dict[int, Entry]]:
        """After `contents`: by key, the entries whose picture is not here; and by image, those whose class is not."""
        entries = self.values(Entry)
        shown = {index: entries.pop(key) for index, key in self._keys.items() if key in entries}
        return entries, {index: entry for index, entry in shown.items() if self._has_no_class(entry)}

    def adopt(self, file: "SavedWork") -> None:
        """Keep what a loaded file holds and the Lab cannot show, unless we have our own on that picture."""
        no_picture, no_class = file._unseen()
        for key, entry in (no_picture | {self._key_of(index): entry for index, entry in no_class.items()}).items():
            if self.value(key) is None:
                self.change(key, entry)

    def what_is_set_aside(self) -> str:
        parts, (no_picture, no_class) = [], self._unseen()
        if no_picture:
            parts.append(f"feedback on {counted(len(no_picture), self.task.noun)} that this task does not train on")
        if classes := sorted({repr(entry.label) for entry in no_class.values()}):
            parts.append(f"corrections to {', '.join(classes[:5])}, which this task has no class for")
        return f"The file also keeps {', and '.join(parts)}." if parts else ""


def says_nothing(correction: Correction) -> bool:
    no_masks = correction.wrong is None and correction.right is None
    return no_masks and correction.label is None and correction.certainty == 1
