from .counting import Tally as Tally, tally as tally
from .crowd import export as export
from .design import Pair as Pair, write_study as write_study
from .from_models import make as make
from .simulated import simulate as simulate
from .sitting import Sitting as Sitting
