from .feedback import Correction as Correction, Feedback as Feedback
from .mask_files import (
    read_mask as read_mask,
    read_masks as read_masks,
    write_mask as write_mask,
    write_masks as write_masks,
)
from .regions import patch_at as patch_at, region_at as region_at
from .teachers import Teacher as Teacher, oracle as oracle
