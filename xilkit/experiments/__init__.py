"""The benchmarks of Friedrich et al.: `bench(name)` in Python, `xilkit bench NAME` in a terminal."""

from xilkit.experiments.bench import BUNDLED, bench, stored
from xilkit.experiments.outcome import Outcome
from xilkit.experiments.report import report

__all__ = ["BUNDLED", "Outcome", "bench", "report", "stored"]
