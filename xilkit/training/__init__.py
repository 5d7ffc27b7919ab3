"""Training. Read plain.py first: it is the whole method. The other files are the same, fast and for any model."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
