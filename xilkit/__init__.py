"""Explanatory interactive learning: catch a model that is right for the wrong reason, and teach it better.

task = xk.datasets.decoy_mnist()
xk.Lab(task)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xilkit import (
        course,
        datasets,
        experiments,
        explain,
        loop,
        metrics,
        models,
        obtain,
        plots,
        revise,
        select,
        study,
    )
    from xilkit.comparison import compare
    from xilkit.obtain import Feedback
    from xilkit.presets import Preset
    from xilkit.run import Run
    from xilkit.training import Trainer, train
    from xilkit.widgets import Judge, Lab, check_setup

__version__ = "0.1.0"
__all__ = [
    "Feedback",
    "Judge",
    "Lab",
    "Preset",
    "Run",
    "Trainer",
    "check_setup",
    "compare",
    "course",
    "datasets",
    "experiments",
    "explain",
    "loop",
    "metrics",
    "models",
    "obtain",
    "plots",
    "revise",
    "select",
    "study",
    "train",
]

# Each name is imported when it is first used, since PyTorch, pandas and the widgets take seconds to load.
_HOMES = {
    "Feedback": "obtain",
    "Judge": "widgets",
    "Lab": "widgets",
    "Preset": "presets",
    "Run": "run",
    "Trainer": "training",
    "check_setup": "widgets",
    "compare": "comparison",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'xilkit' has no attribute {name!r}")
    module = import_module(f"xilkit.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
