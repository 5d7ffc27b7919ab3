"""Tasks from tables: your own, the Titanic's passengers, and Iris-Cancer."""

import hashlib
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from xilkit._readers.coding import CATEGORIES, ID, Coder, in_one_spelling, is_useful
from xilkit._readers.columns import Sheet, read_sheet
from xilkit._readers.labels import check_trained, classes_of, missing_among
from xilkit._readers.splits import GROUP, PART_NAMED, divide, groups_in, part_in
from xilkit._readers.tables import Table as Lines, heading_key, is_frame
from xilkit._util.checks import one_of
from xilkit._util.files import bundled
from xilkit.documents import as_rows
from xilkit.rows import Rows, Table
from xilkit.task import PARTS, UNLABELLED, Split, Task

CLASSES = 30  # labels that are numbers and take more values are measurements
Values = Mapping[str, np.ndarray]  # by heading: floats, or strings


@dataclass(frozen=True, eq=False, repr=False)
class TableTask(Task):
    """`x` is Rows. `left_out` names the columns that no network gets, such as ids and free text."""

    left_out: tuple[str, ...] = ()
    coders: Mapping[str, Coder] = field(default_factory=dict)  # one for each column
    marks: frozenset[str] = frozenset()  # the decimal marks of the file that it was read from

    def encode(self, rows: Any) -> Rows:
        """New rows from a DataFrame, a dict or a file, in the form that this task's models read. They need no label."""
        if isinstance(rows, Mapping | list | pd.Series):
            is_one = not isinstance(rows, list) and all(np.ndim(value) == 0 for _, value in rows.items())
            rows = pd.DataFrame([dict(rows)] if is_one else rows)
        sheet = read_sheet(rows, self.columns)
        own = {sheet.find(name): name for name in self.columns}
        sheet.cells = {own.get(heading, heading): column for heading, column in sheet.cells.items()}
        words = {name: each.words for name, each in self.coders.items() if each.words is not None}
        values = sheet.values([*self.columns, *(sheet.cells.keys() & self.left_out)], words, self.marks)
        for name in self.columns:
            if name not in words and values[name].dtype == object:
                raise ValueError(f"{sheet.stray_word(name)[0]}, where the training rows have numbers.")
        table = replace(as_rows(self.train.x).table, frame=sheet.frame(values), codes=_codes(self.coders, values))
        return table.rows(range(len(table.codes)))

    def without(self, *columns: str, split: Split | None = None) -> Split:
        """The test rows, or `split`, with these columns empty: as they would be before the label is known."""
        split = self.test if split is None else split
        frame = as_rows(split.x).frame
        emptied = {name: frame[one_of("column", name, self.columns)].mask([True] * len(frame)) for name in columns}
        return replace(split, x=self.encode(frame.assign(**emptied)))


def from_table(
    source: Any,
    label: str | None = None,
    *,
    drop: str | Iterable[str] = (),
    groups: str | bool | None = None,
    validation: float = 0.15,
    test: float = 0.2,
    scale: bool = True,
    name: str | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> TableTask:
    """A task from a DataFrame, a CSV file or a workbook (.xlsx), with a row for each example.

    Numbers are scaled, and a category gets an input of its own. Both are fitted on the training rows alone.
    A column of ids or of free text is left out, and a warning names it.

    label:            the heading of the column to predict
    drop:             the headings of columns to delete
    groups:           the heading of a column whose equal cells keep rows in one part; by default any such as
                      "patient_id". Copies of a row stay together too. With False, each row is drawn by itself.
    validation, test: the shares to hold out, unless a column "split" says train, val or test
    scale:            with False, numbers reach the model as they are
    encoding:         of a CSV file, such as "cp1250"; by default it is guessed
    """
    sheet = read_sheet(source, [str(label)], encoding)
    if label is None:
        raise ValueError(f"Name the column to predict with label=. The headings are: {', '.join(sheet.cells)}.")
    label = sheet.find(label)
    labels = sheet.text(label)
    classes, y = _classes(sheet, label, labels)
    ties = _ties(sheet, groups, labels)
    for heading in {label, *map(sheet.find, [drop] if np.isscalar(drop) else drop)}:
        del sheet.cells[heading]
    given = _given_parts(sheet)

    values = sheet.values(sheet.cells)
    useful = {name: each for name, each in values.items() if name not in ties and is_useful(sheet, name, each)}
    if not useful:
        raise ValueError(f"{sheet.name} has no column of numbers or of categories to learn from, beside the label.")
    parts = _divided(useful, y, validation, test, seed, given, None if groups is False else ties)
    check_trained(classes, [y[row] for row in parts[0]], sheet.name)
    trained_on = ((name, each[parts[0]]) for name, each in useful.items())
    coders = {name: Coder(sheet, name, each, scale) for name, each in trained_on if not pd.isna(each).all()}
    left_out = tuple(name for name in values if name not in coders)
    if left_out:
        said = "These columns were left out, since they hold ids, dates, free text or nothing"
        warnings.warn(f"{said}: {', '.join(left_out)}.", stacklevel=2)

    codes, layout = _codes(coders, values), ascii(coders)
    column_of = torch.repeat_interleave(torch.tensor([len(each.stands_for) for each in coders.values()]))
    stands_for = torch.tensor([code for each in coders.values() for code in each.stands_for], dtype=torch.float32)
    table = Table(sheet.frame(values), tuple(coders), classes, codes, column_of, stands_for, layout)
    table = replace(table, known=(table.rows(parts[0][:300]), torch.tensor(y)[parts[0][:300]]))
    train, val, held_out = (Split(table.rows(rows), torch.tensor(y)[rows]) for rows in parts)
    identity = ascii(table.columns) + hashlib.sha256(codes[parts[0]].numpy().data).hexdigest()
    name = name or ("table" if is_frame(source) else Path(source).stem)
    return TableTask(name, classes, train, val, held_out, left_out, coders, frozenset(sheet.marks), identity=identity)


def _classes(sheet: Sheet, heading: str, labels: list[str]) -> tuple[tuple[str, ...], list[int]]:
    """As `classes_of`, once it is sure that each row has a label, and that the labels are classes."""
    missing = missing_among(labels) | {"?"}
    lacking = [row for row, label in enumerate(labels) if label in missing]
    if lacking:
        raise ValueError(
            f"{sheet.where(lacking[0])} has no label under {heading!r}. In all, {len(lacking):,} of the rows lack one. "
            "Give them one, or delete them."
        )
    classes, y = classes_of(labels, sheet.name, typed=not sheet.is_categorical(heading))
    counts = Counter(y)
    rare = next((row for row, number in enumerate(y) if counts[number] < 3 and number != UNLABELLED), None)
    are_many = len(classes) > (CLASSES if rare is None else 10)
    if are_many and sheet.values([heading])[heading].dtype != object:
        raise ValueError(
            f"The label {heading!r} takes {len(classes):,} different numbers, so it is a measurement and not a class. "
            "xilkit is for classification. Make classes of it first, such as with pandas.qcut."
        )
    if rare is not None:
        raise ValueError(
            f"{sheet.where(rare)} has the label {labels[rare][:40]!r}, which fewer than three rows have. "
            "If it is misspelt, correct it. A class needs more rows."
        )
    return classes, y


def _ties(sheet: Sheet, groups: str | bool | None, labels: list[str]) -> dict[str, list[str | None]]:
    """The columns that tie rows together: a patient's number, or any id that has many values and is repeated."""

    def is_tie(heading: str) -> bool:
        is_id = ID.fullmatch(heading) and CATEGORIES < len(set(sheet.text(heading))) < len(labels)
        is_named_so = GROUP.fullmatch(heading_key(heading)) and len(set(sheet.text(heading))) > 1
        return bool(is_id or is_named_so) and sheet.text(heading) != labels

    ties: dict[str, list[str | None]] = {}
    for heading in [sheet.find(groups)] if isinstance(groups, str) else filter(is_tie, sheet.cells):
        column = Lines(sheet.name, 1, [heading], [(0, [cell]) for cell in sheet.text(heading)])
        ties |= groups_in(column, groups is not False and heading, labels)
    return ties


def _given_parts(sheet: Sheet) -> list[str | None]:
    """From a column that names each row's part. That column is then taken out of the sheet."""
    for heading in [heading for heading in sheet.cells if heading_key(heading) == "split"]:
        if any(cell.lower() in PART_NAMED for cell in sheet.text(heading)):
            parts = [part_in(cell, sheet.where(row)) for row, cell in enumerate(sheet.text(heading))]
            del sheet.cells[heading]
            return parts
    return []


def _divided(
    values: Values, y: list[int], validation: float, test: float, seed: int, given: list[str | None], ties: Any
) -> list[list[int]]:
    """The labelled rows of each part. A row's place decides, so that deleting a column moves only the copies."""
    copies = np.zeros(len(y), dtype=np.uint64)
    for column in values.values():
        copies = copies * np.uint64(1_000_003) + pd.util.hash_array(in_one_spelling(column))
    rows = [row for row, label in enumerate(y) if label != UNLABELLED]

    def of_rows(keys: Any) -> list[Any]:
        return [keys[row] for row in rows] if len(keys) else []

    # In a table with few possible rows, equal ones are no copies. They are people who gave the same answers.
    if ties is None or math.prod(len(pd.unique(column)) for column in values.values()) < 10 * len(y):
        copies = copies[:0]
    groups = ties and {heading: of_rows(keys) for heading, keys in ties.items()}
    names, keys = list(map(str, rows)), of_rows(copies.tolist())
    parts = divide(names, of_rows(y), validation, test, seed, given=of_rows(given), copies=keys, groups=groups)
    return [[rows[place] for place in part] for part in parts]


def _codes(coders: Mapping[str, Coder], values: Values) -> torch.Tensor:
    """float32 (R, F)"""
    codes = torch.empty(len(next(iter(values.values()))), len(coders))
    for place, (name, each) in enumerate(coders.items()):
        codes[:, place] = each.codes(values[name])
    return codes


def _with_known_leaks(task: TableTask, columns: Iterable[str]) -> TableTask:
    mask = as_rows(task.train.x).mask(set(columns) & set(task.columns))
    splits = {part: getattr(task, part) for part in PARTS if mask.any()}
    return replace(task, **{part: replace(s, shortcut=mask.expand(len(s), 1, 1, -1)) for part, s in splits.items()})


def titanic(*, drop: str | Iterable[str] = (), seed: int = 0) -> TableTask:
    """Who survived, of the Titanic's 1,309 passengers. Two of its columns leak the answer, and lesson 13 finds them.

    This is Thomas Cason's table titanic3, without names, tickets, cabins and addresses: see data/README.md.
    `drop` deletes columns and keeps the split, which `seed` draws.
    """
    frame = pd.read_csv(bundled("data") / "titanic.csv")
    frame["survived"] = frame["survived"].map({0: "died", 1: "survived"})
    task = from_table(frame, "survived", drop=drop, groups=False, name="titanic", seed=seed)
    return _with_known_leaks(task, ["boat", "body"])


def iris_cancer(*, seed: int = 0) -> TableTask:
    """100 breast tumours, each joined to the four measurements of an iris whose species follows the diagnosis.

    As in Ross, Hughes and Doshi-Velez (2017), the numbers are not scaled, and a third of the rows are for testing.
    There is no validation set. `task.without(*task.columns[:4])` has the iris columns at 0, as they test it.
    """
    from sklearn.datasets import load_breast_cancer, load_iris

    iris, cancer = load_iris(as_frame=True), load_breast_cancer(as_frame=True)
    flowers = iris.data[iris.target > 0].add_prefix("iris ").reset_index(drop=True)
    tumours = pd.concat([cancer.data[cancer.target == number][:50] for number in (0, 1)], ignore_index=True)
    frame = flowers.join(tumours).assign(diagnosis=cancer.target_names.repeat(50))
    task = from_table(frame, "diagnosis", validation=0, test=1 / 3, scale=False, name="iris_cancer", seed=seed)
    return _with_known_leaks(task, flowers.columns)
