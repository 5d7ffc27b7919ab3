"""Views only. Their logic is in `xilkit.lab` and `xilkit.study`, and their JavaScript and CSS in `static/`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xilkit.widgets.check import check_setup
    from xilkit.widgets.judge import Judge
    from xilkit.widgets.lab import Lab

__all__ = ["Judge", "Lab", "check_setup"]

# Each is imported when it is first used, so that a judge does not wait for PyTorch.
_HOMES = {"Judge": "judge", "Lab": "lab", "check_setup": "check"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'xilkit.widgets' has no attribute {name!r}")
    return getattr(import_module(f"xilkit.widgets.{_HOMES[name]}"), name)
