from .base import Loss as Loss, Strategy as Strategy
from .catalogue import typology as typology
from .cdep import CDEP as CDEP
from .counterexamples import CE as CE
from .gradcam_losses import HINT as HINT, RRRG as RRRG, Energy as Energy
from .penalties import (
    energy as energy,
    mismatch as mismatch,
    penalty as penalty,
    scaled_squared as scaled_squared,
    squared as squared,
)
from .rationales import Rationales as Rationales
from .rrr import RBR as RBR, RRR as RRR
from .transplant import Transplant as Transplant
