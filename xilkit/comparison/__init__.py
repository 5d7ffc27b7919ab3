"""`xk.compare`: score runs on the same examples, say what the last one did, and show it."""

from xilkit.comparison.result import Comparison
from xilkit.comparison.scoring import compare

__all__ = ["Comparison", "compare"]
