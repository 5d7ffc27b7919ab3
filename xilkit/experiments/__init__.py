"""The benchmarks of Friedrich et al.: `bench(name)` in Python, `xilkit bench NAME` in a terminal."""

from xilkit.experiments.bench import BUNDLED, bench, others, stored
from xilkit.experiments.outcome import Outcome
from xilkit.experiments.report import report

__all__ = ["BUNDLED", "Outcome", "bench", "others", "report", "stored"]
