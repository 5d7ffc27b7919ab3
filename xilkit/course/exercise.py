"""What a learner calls: `check`, `hint` and `solution`."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any

from xilkit._util.checks import one_of
from xilkit.course import progress
from xilkit.course.exercises import EXERCISES
from xilkit.course.exercises.base import Exercise
from xilkit.course.exercises.judging import NOT_ATTEMPTED, NOT_YET, PASSED, judge
from xilkit.plots.pictures import GREEN, ORANGE

LOOKS = {PASSED: ("✓", GREEN), NOT_YET: ("✗", ORANGE), NOT_ATTEMPTED: ("○", "#888888")}


@dataclass(frozen=True, repr=False)
class Result:
    """True if it passed. `state` is "passed", "not right yet" or "not attempted yet", and `message` says why."""

    id: str
    state: str
    message: str

    def __bool__(self) -> bool:
        return self.state == PASSED

    @property
    def _headline(self) -> str:
        return f"{LOOKS[self.state][0]} Exercise {self.id}: {self.state}."

    def __repr__(self) -> str:
        return f"{self._headline} {self.message}"

    def _repr_html_(self) -> str:
        style = f"border-left: 4px solid {LOOKS[self.state][1]}; padding: 4px 10px; white-space: pre-wrap"
        return (
            f"<div class='tex2jax_ignore mathjax_ignore' style='{style}'>"
            f"<b>{escape(self._headline)}</b> {escape(self.message)}</div>"
        )


class Markdown(str):
    """Text that shows itself, without quotes."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return str(self)


def check(id: str, function: Callable[..., Any]) -> Result:
    """Try your function on fresh random inputs, and note the outcome in xilkit-progress.json."""
    state, message = judge(_find(id), function, seed=secrets.randbits(32))
    unsaved = "" if state == NOT_ATTEMPTED else progress.record(id, passed=state == PASSED)
    return Result(id, state, f"{message}\n{unsaved}".strip())


def hint(id: str) -> Markdown:
    """A nudge that does not give the answer away."""
    return Markdown(f"**Hint for {id}.** {_find(id).hint}")


def solution(id: str) -> Markdown:
    """One way to write it. A later pass is noted as "passed after seeing the solution"."""
    code = _find(id).code(solved=True)
    progress.saw_solution(id)
    return Markdown(f"```python\n{code}\n```")


def _find(id: str) -> Exercise:
    return EXERCISES[one_of("exercise", id, EXERCISES)]
