"""The device and the threads to compute on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

CPU = torch.device("cpu")


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """The device asked for (here or in XILKIT_DEVICE), or else the best there is: CUDA, MPS, CPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind, present in available.items() if present]
    name = str(device or os.environ.get("XILKIT_DEVICE") or usable[0])
    if name.split(":")[0] not in usable:
        raise ValueError(f"There is no device {name!r} here. Choose from: {', '.join(usable)}.")
    return torch.device(name)


@contextmanager
def one_thread(wanted: bool = True) -> Iterator[None]:
    """Small networks gain little from more threads, and lose tenfold when a browser takes one of two cores."""
    threads = torch.get_num_threads()
    if not wanted or threads == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
