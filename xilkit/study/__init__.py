"""The pairwise study of Strout et al. (2019): whose highlights do people find the better explanation?"""

from typing import TYPE_CHECKING, Any

from xilkit.study.counting import tally
from xilkit.study.crowd import export
from xilkit.study.design import Pair, write_study
from xilkit.study.result import Tally
from xilkit.study.simulated import simulate
from xilkit.study.sitting import Sitting

if TYPE_CHECKING:
    from xilkit.study.from_models import make

__all__ = ["Pair", "Sitting", "Tally", "export", "make", "simulate", "tally", "write_study"]


def __getattr__(name: str) -> Any:
    if name != "make":
        raise AttributeError(f"module 'xilkit.study' has no attribute {name!r}")
    from xilkit.study.from_models import make  # only now, since it needs PyTorch

    return make
