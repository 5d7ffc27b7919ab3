"""Explanatory interactive learning: catch a model that is right for the wrong reason, and teach it better.

task = xk.datasets.decoy_mnist()
xk.Lab(task)

To learn how it works, read `Trainer.learn` in training/trainer.py first. docs/code.md is a map of the rest.
"""

import lazy_loader

__version__ = "0.1.0"

# __init__.pyi lists the public names. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
