"""The kinds of data. `task.kind` knows how to paste and blank parts of its examples, and holds their defaults."""

from xilkit.documents import Documents, Inputs
from xilkit.kinds.base import Kind
from xilkit.kinds.images import PHOTOGRAPHS, SMALL_IMAGES
from xilkit.kinds.text import TEXT

__all__ = ["PHOTOGRAPHS", "SMALL_IMAGES", "TEXT", "Kind", "kind_of"]
SMALL_SIDE = 64  # pixels; larger images are treated as photographs


def kind_of(x: Inputs) -> Kind:
    """x: documents, or images (..., H, W)."""
    if isinstance(x, Documents):
        return TEXT
    return SMALL_IMAGES if max(x.shape[-2:]) <= SMALL_SIDE else PHOTOGRAPHS
