"""Views only. Their logic is in `xilkit.lab`, and their JavaScript and CSS in `static/`."""

from xilkit.widgets.check import check_setup
from xilkit.widgets.lab import Lab

__all__ = ["Lab", "check_setup"]
