"""Revise: how does feedback change the model? Pass one of these to `xk.train`."""

from xilkit.revise.base import Loss, Strategy
from xilkit.revise.cam_losses import HINT, RRRG, Energy
from xilkit.revise.catalogue import typology
from xilkit.revise.cdep import CDEP
from xilkit.revise.counterexamples import CE
from xilkit.revise.gradient_losses import RBR, RRR
from xilkit.revise.penalties import energy, mismatch, penalty, scaled_squared, squared
from xilkit.revise.rationales import Rationales
from xilkit.revise.transplant import Transplant

__all__ = [
    "CDEP",
    "CE",
    "HINT",
    "RBR",
    "RRR",
    "RRRG",
    "Energy",
    "Loss",
    "Rationales",
    "Strategy",
    "Transplant",
    "energy",
    "mismatch",
    "penalty",
    "scaled_squared",
    "squared",
    "typology",
]
