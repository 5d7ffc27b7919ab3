from .catalogue import typology as typology
from .cdep import CDEP as CDEP
from .counterexamples import CE as CE
from .gradcam_losses import (
    HINT as HINT,
    RRRG as RRRG,
    Energy as Energy,
    energy as energy,
    mismatch as mismatch,
    scaled_squared as scaled_squared,
)
from .invariance import Invariance as Invariance
from .loss import Loss as Loss, penalty as penalty, squared as squared
from .pgd import PGDEx as PGDEx
from .rationales import Rationales as Rationales
from .rbr import RBR as RBR
from .refit import Refit as Refit
from .rrr import RRR as RRR
from .step import Step as Step
from .strategy import Strategy as Strategy
from .swap import Swap as Swap
from .transplant import Transplant as Transplant
