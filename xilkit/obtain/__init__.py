"""Obtain: what does the teacher say? Masks, labels and certainty, from a person, a file or a simulation."""

from xilkit.obtain.feedback import Correction, Feedback
from xilkit.obtain.masks import read_mask, write_mask
from xilkit.obtain.teachers import Teacher, oracle

__all__ = ["Correction", "Feedback", "Teacher", "oracle", "read_mask", "write_mask"]
