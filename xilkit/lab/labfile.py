"""The .xilkit file: an SQLite database with a line for each item of the saved work. docs/files.md describes it.

SQLite writes only what has changed, writes it whole or not at all, and lets two processes take turns.
"""

import json
import sqlite3
import uuid
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import Field, NonNegativeInt, TypeAdapter

from xilkit._util.stored import Fields, StoredFile, Unreadable
from xilkit.lab.entries import Entry
from xilkit.lab.pictures import Picture, Pictures
from xilkit.lab.rows import Facts, Figures, Row, facts_of
from xilkit.lab.saved_work import Item, SavedWork, Value, Version

MAX_BYTES = 2_000_000_000  # a run of lesson_cnn adds 0.25 MB
SAMPLE = 16  # pictures, by which a changed task is recognised
SCHEMA = (
    "CREATE TABLE lab (header TEXT, revision TEXT)",
    "CREATE TABLE items (key TEXT PRIMARY KEY, version TEXT, checksum INTEGER, about TEXT, arrays BLOB)",
)
DAMAGE = (sqlite3.Error, safetensors.SafetensorError, zlib.error, ValueError, LookupError, TypeError)
_VERSION = TypeAdapter(dict[str, NonNegativeInt])


class Header(StoredFile):
    """The task of the Lab that saved last."""

    FORMAT, VERSION, MAX_BYTES = "xilkit-lab", 3, 1_000_000

    name: str
    sample: list[Picture]

    @classmethod
    def of(cls, pictures: Pictures) -> "Header":
        count = len(pictures.task.train)
        spread = sorted({step * count // SAMPLE for step in range(SAMPLE)})
        return cls(name=pictures.task.name, sample=[pictures[index] for index in spread])

    def is_of(self, pictures: Pictures) -> bool:
        """Whether most of its pictures are there, even if another split holds some of them out."""
        return sum(map(pictures.has, self.sample)) > 0.6 * len(self.sample)


class _StoredRow(Fields):
    facts: Facts
    entries: list[Entry] | None = Field(fail_fast=True)


class _StoredFigures(Fields):
    basis: str
    scores: dict[str, float]


class Database:
    """One transaction on a Lab file. An empty file has no `header`, and no items."""

    def __init__(self, connection: sqlite3.Connection, name: str) -> None:
        self._sql, self.name = connection, name
        self.header: Header | None = None
        self.revision = ""  # another one after each save
        schema = tuple(sql for (sql,) in self._sql.execute("SELECT sql FROM sqlite_master") if sql)
        if SCHEMA[0] in schema:
            header, self.revision = self._sql.execute("SELECT header, revision FROM lab").fetchone()
            self.header = Header.parse(header, name)
        if schema not in (SCHEMA, ()):  # a trigger or a view would be somebody else's code
            raise ValueError("it has other tables")

    def sound_items(self) -> tuple[dict[str, Item], str]:
        """All that can be read, and what is wrong with the rest. Each item has a checksum of its own."""
        items, faults = {}, []
        for (key,) in self._sql.execute("SELECT key FROM items ORDER BY rowid").fetchall() if self.header else ():
            try:
                items[key] = self.item(key)
            except DAMAGE as error:
                faults.append(error)
        if not faults and self._sql.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            faults.append(ValueError("some of its pages are wrong"))
        if faults and not items:
            raise ValueError(faults[0])
        return items, f"{self.name} is damaged ({faults[0]!s:.160}), but the rest was read." if faults else ""

    def versions(self) -> dict[str, Version]:
        """In the order in which the items were first saved."""
        lines = self._sql.execute("SELECT key, version FROM items ORDER BY rowid") if self.header else ()
        return {key: _VERSION.validate_json(version) for key, version in lines}

    def item(self, key: str) -> Item:
        query = "SELECT version, checksum, about, arrays FROM items WHERE key = ?"
        version, checksum, about, arrays = self._sql.execute(query, [key]).fetchone()
        if checksum != _checksum(key, version, about, arrays):
            raise ValueError(f"the checksum of {key[:40]} is wrong")
        return Item(_VERSION.validate_json(version), _decoded(key, json.loads(about), safetensors.numpy.load(arrays)))

    def write(self, header: Header, items: dict[str, Item]) -> None:
        for table in () if self.header else SCHEMA:
            self._sql.execute(table)
        for key, item in items.items():
            fields, named_arrays = _encoded(item.value)
            parts = json.dumps(item.version), json.dumps(fields), safetensors.numpy.save(named_arrays)
            self._sql.execute(
                "INSERT INTO items (key, version, about, arrays, checksum) VALUES (?, ?, ?, ?, ?) ON CONFLICT (key) "
                "DO UPDATE SET (version, about, arrays, checksum) = "
                "(excluded.version, excluded.about, excluded.arrays, excluded.checksum)",
                [key, *parts, _checksum(key, *parts)],
            )
        self.header, self.revision = header, uuid.uuid4().hex
        self._sql.execute("DELETE FROM lab")
        self._sql.execute("INSERT INTO lab VALUES (?, ?)", [header.encode().decode(), self.revision])


@contextmanager
def opened(path: Path, name: str, *, to_write: bool = False) -> Iterator[Database]:
    """It raises Unreadable for what is wrong with the file, and OSError for what is wrong with the disk."""
    size = path.stat().st_size if path.exists() or not to_write else 0
    if size > MAX_BYTES:
        raise Unreadable(f"{name} is too large: the limit is 2 GB.")
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            if to_write and not size:
                connection.execute("PRAGMA auto_vacuum = FULL")  # so that removing a run gives its space back
            connection.execute("BEGIN IMMEDIATE" if to_write else "BEGIN")
            if size % 512 and not to_write:  # SQLite would fill the last page up with zeros
                raise ValueError("it is cut short, or is no database")
            yield Database(connection, name)
            connection.execute("COMMIT")
    except Unreadable:
        raise
    except sqlite3.OperationalError as error:  # such as a full disk, or a lock that is held for too long
        raise (BlockingIOError if "locked" in str(error) else OSError)(0, str(error), name) from None
    except DAMAGE as error:
        raise not_a_lab_file(name, error) from None


def not_a_lab_file(name: str, error: Exception) -> Unreadable:
    return Unreadable(f"{name} is damaged, or is not a Lab file ({' '.join(str(error).split())[:160]}).")


def export(saved: SavedWork) -> bytes:
    """A whole file. It is made in memory, since Download is the way out when the disk is full."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.execute("PRAGMA auto_vacuum = FULL")
        Database(connection, "The copy").write(Header.of(saved.pictures), saved.items)
        return connection.serialize()


def _checksum(key: str, version: str, about: str, arrays: bytes) -> int:
    return zlib.crc32(arrays, zlib.crc32((key + version + about).encode()))


def _encoded(value: Value) -> tuple[Any, dict[str, np.ndarray]]:
    """What JSON can hold of it, and its arrays."""
    if isinstance(value, Row):
        entries = None if value.entries is None else [entry.model_dump() for entry in value.entries]
        return {"facts": facts_of(value), "entries": entries}, value.weights
    if isinstance(value, Figures):
        return {"basis": value.basis, "scores": value.scores}, {}
    return None if value is None else value.model_dump(), {}


def _decoded(key: str, fields: Any, arrays: dict[str, np.ndarray]) -> Value:
    kind, *names = key.split("/", 2)
    if (kind, len(names)) not in (("entry", 1), ("row", 1), ("figures", 2)):
        raise ValueError(f"{key[:40]} is no item")
    if fields is None:
        return None
    if kind == "entry":
        return Entry.model_validate(fields)
    if kind == "row":
        row = _StoredRow.model_validate(fields)
        return Row(**facts_of(row.facts), weights=arrays, entries=row.entries)
    figures = _StoredFigures.model_validate(fields)
    return Figures(figures.basis, figures.scores)
