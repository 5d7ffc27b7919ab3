"""The benchmarks of Friedrich et al.: `bench(name)` in Python, `xilkit bench NAME` in a terminal."""

from xilkit.experiments.bench import BUNDLED, bench
from xilkit.experiments.outcome import Outcome
from xilkit.experiments.report import others, report, stored

__all__ = ["BUNDLED", "Outcome", "bench", "others", "report", "stored"]
