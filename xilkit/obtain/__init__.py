"""Obtain: what does the teacher say? Masks, labels and certainty, from a person, a file or a simulation."""

from xilkit.obtain.feedback import Correction, Feedback
from xilkit.obtain.mask_folders import read_masks, write_masks
from xilkit.obtain.masks import read_mask, write_mask
from xilkit.obtain.regions import region_at
from xilkit.obtain.teachers import Teacher, oracle

__all__ = [
    "Correction",
    "Feedback",
    "Teacher",
    "oracle",
    "read_mask",
    "read_masks",
    "region_at",
    "write_mask",
    "write_masks",
]
