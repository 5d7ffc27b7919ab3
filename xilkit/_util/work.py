"""Work that can pause. It is a generator that yields often, so that the Lab can answer clicks in between."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Work = Generator[None, None, T]  # it returns a T


def drain(work: Work[T]) -> T:
    """Do all of the work now, and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value
