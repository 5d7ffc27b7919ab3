"""Checks of arguments that several modules share, so that their messages agree."""

import math
import operator
from collections.abc import Iterable
from typing import Any


def one_of(what: str, value: Any, valid: Iterable[str]) -> str:
    names = list(valid)
    if value not in names:
        raise ValueError(f"Unknown {what} {value!r}. Choose from: {', '.join(names)}.")
    return str(value)


def whole_number(what: str, value: Any, least: int = 0, most: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool) or number < least or (most is not None and number > most):
        allowed = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise ValueError(f"{what} must be a whole number {allowed}, not {value!r}.")
    return number


def number(what: str, value: Any, most: float = math.inf) -> float:
    """A finite number from 0 to `most`."""
    try:
        result = float(value)
    except (TypeError, ValueError):
        result = math.nan
    if not (math.isfinite(result) and 0 <= result <= most):
        allowed = "a finite number of at least 0" if most == math.inf else f"a number from 0 to {most:g}"
        raise ValueError(f"{what} must be {allowed}, not {value!r}.")
    return result
