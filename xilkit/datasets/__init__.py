"""Tasks: the decoy sets, and your own arrays."""

from xilkit.datasets.arrays import from_arrays
from xilkit.datasets.decoy import decoy_fashion_mnist, decoy_mnist
from xilkit.datasets.task import Split, Task

__all__ = ["Split", "Task", "decoy_fashion_mnist", "decoy_mnist", "from_arrays"]
