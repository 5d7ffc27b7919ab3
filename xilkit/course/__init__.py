"""The course: exercises, the mystery model, hand-ins and their grading."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xilkit.course.exercise import check, hint, solution
    from xilkit.course.grading import grade
    from xilkit.course.mysteries import Mystery, mystery

__all__ = ["Mystery", "check", "grade", "hint", "mystery", "solution"]
# Imported on first use, so that the command starts without PyTorch.
_HOMES = {"Mystery": "mysteries", "mystery": "mysteries", "grade": "grading"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'xilkit.course' has no attribute {name!r}")
    return getattr(import_module(f"xilkit.course.{_HOMES.get(name, 'exercise')}"), name)
