"""Judge a function by what it does: like the solution, like a usual mistake, or like neither."""

import copy
import dis
import reprlib
import traceback
from typing import Any

import numpy as np
import torch
from torch import Tensor

from xilkit.course.exercises.base import Draw, Exercise, Function

PASSED, NOT_YET, NOT_ATTEMPTED = "passed", "not right yet", "not attempted yet"
TRIALS = 8


class Fault(Exception):
    """The function left nothing to compare. The message is for the learner."""


def judge(exercise: Exercise, function: Any, seed: int) -> tuple[str, str]:
    """-> the state, and a message"""
    if not callable(function):
        return NOT_YET, f"Pass the function itself, {exercise.solution.__name__}, with no brackets after it."
    if _is_stub(function):
        return NOT_ATTEMPTED, "Put your code in place of the three dots, and run the cell again."
    trials = [exercise.inputs(Draw(seed * TRIALS + trial, trial)) for trial in range(TRIALS)]
    try:
        yours, calls = zip(*(_run(exercise, function, inputs) for inputs in trials), strict=True)
    except Fault as fault:
        return NOT_YET, str(fault)

    def differences(other: Function) -> list[str]:
        theirs = [_run(exercise, other, inputs)[0] for inputs in trials]
        return [difference(*pair) for pair in zip(yours, theirs, strict=True)]

    wrong = [f"{text}\n{call}" for text, call in zip(differences(exercise.solution), calls, strict=True) if text]
    if not wrong:
        return PASSED, f"It was right on {TRIALS} sets of fresh inputs."
    recognised = (message for message, mistake in exercise.mistakes.items() if not any(differences(mistake)))
    return NOT_YET, next(recognised, f'{wrong[0]}\nFor a nudge, run xk.course.hint("{exercise.id}").')


def _is_stub(function: Function) -> bool:
    """Whether its body does nothing. The bytecode says so even where there is no source to read."""
    return hasattr(function, "__code__") and all(
        step.opname in ("RESUME", "NOP", "RETURN_VALUE") or ("CONST" in step.opname and step.argval in (None, ...))
        for step in dis.get_instructions(function)
    )


def _run(exercise: Exercise, function: Function, inputs: tuple[Any, ...]) -> tuple[Any, str]:
    """What the function does with a copy of the inputs, and a sentence about the arguments that it got."""
    copies, given, returned = copy.deepcopy(inputs), "", None

    def watched(*arguments: Any) -> Any:
        nonlocal given, returned
        given = f"It was given: {'; '.join(map(_describe, arguments))}."
        try:
            returned = function(*arguments)
        except (Exception, SystemExit) as error:
            raise Fault(f"{_explain(error, function)}\n{given}") from error
        return returned

    try:
        with torch.enable_grad():
            observed = exercise.observe(watched, *copies)
    except Fault:
        raise
    except Exception as error:
        raise Fault(f"It returned {_describe(returned)}. See its docstring for what it should return.") from error
    if difference(copies, inputs):
        raise Fault("It changes one of its arguments, which would spoil the caller's data. Work on a copy.")
    return observed, given


def _explain(error: BaseException, function: Function) -> str:
    name = getattr(function, "__name__", None)
    lines = [frame.line for frame in traceback.extract_tb(error.__traceback__) if frame.name == name and frame.line]
    text = traceback.format_exception_only(error)[0].strip()[:500]
    return f"It raised {text}" + (f"\nThe line was: {lines[-1]}" if lines else "")


def _describe(value: Any) -> str:
    if isinstance(value, Tensor | np.ndarray):
        return f"{str(value.dtype).removeprefix('torch.')} {tuple(value.shape)}"
    if isinstance(value, list | tuple) and any(isinstance(each, Tensor) for each in value):
        return f"a {type(value).__name__} of {len(value)} tensors"
    return reprlib.repr(value)


def difference(got: Any, wanted: Any, what: str = "The result") -> str:
    """A sentence on the first thing that differs, or nothing."""
    if isinstance(wanted, dict):
        return next(filter(None, (difference(got[name], wanted[name], name) for name in wanted)), "")
    if got is None and wanted is not None:
        return f"{what} is None. Is a return missing?"
    if isinstance(wanted, tuple) or (isinstance(wanted, list) and not _is_numbers(wanted)):
        if not isinstance(got, tuple | list) or len(got) != len(wanted):
            return f"{what} should have {len(wanted)} parts, but is {_describe(got)}."
        parts = (difference(got[n], wanted[n], f"Part {n + 1} of the result") for n in range(len(wanted)))
        return next(filter(None, parts), "")
    if wanted is None or isinstance(wanted, str):
        same = isinstance(got, str | None) and got == wanted
        return "" if same else f"{what} is {_describe(got)}, and should be {wanted!r}."
    if not _is_numbers(got):
        kind = "a tensor or a list of numbers" if _array(wanted).ndim else "a number"
        return f"{what} should be {kind}, but is of type {type(got).__name__}: {_describe(got)}."
    return _in_numbers(_array(got), _array(wanted), what)


def _in_numbers(got: np.ndarray, wanted: np.ndarray, what: str) -> str:
    if wanted.ndim == 0 and got.size == 1:
        got = got.reshape(())
    if got.shape != wanted.shape:
        should = f"have the shape {wanted.shape}" if wanted.ndim else "be a single number"
        return f"{what} has the shape {got.shape}, and should {should}."
    close = np.isclose(got, wanted, rtol=1e-3, atol=1e-4, equal_nan=True)
    if close.all():
        not_bool = wanted.dtype == bool and got.dtype != bool
        return f"{what} has the right values, but a mask should be bool, not {got.dtype}." if not_bool else ""
    if not np.isfinite(got).all():
        return f"{what} holds NaN or infinity. Is something divided by zero?"
    if wanted.ndim == 0:
        return f"{what} is {float(got):.5g}, and should be {float(wanted):.5g}."
    at = tuple(np.argwhere(~close)[0].tolist())
    return (
        f"{what} has the right shape, but {(~close).sum()} of its {close.size} values are off. "
        f"At {list(at)} it has {float(got[at]):.5g}, and should have {float(wanted[at]):.5g}."
    )


def _array(value: Any) -> np.ndarray:
    return value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)


def _is_numbers(value: Any) -> bool:
    try:
        return _array(value).dtype.kind in "biuf"
    except Exception:  # ragged lists, and whatever else NumPy cannot read
        return False
