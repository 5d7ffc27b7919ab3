from .check import check_setup as check_setup
from .judge import Judge as Judge
from .lab import Lab as Lab
