"""The device and threads to compute on, work that can pause, and randomness that leaves the user's own alone."""

import hashlib
import os
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")
Work = Generator[None, None, T]  # yields often, so that the Lab can pause it, and returns a T
CPU = torch.device("cpu")
_generators_in_use = threading.RLock()


def pick_device(device: str | torch.device | None = None) -> torch.device:
    """The device asked for (here or in XILKIT_DEVICE), or else the best there is: CUDA, MPS, CPU."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [kind for kind, present in available.items() if present]
    name = str(device or os.environ.get("XILKIT_DEVICE") or usable[0])
    if name.split(":")[0] not in usable:
        raise ValueError(f"There is no device {name!r} here. Choose from: {', '.join(usable)}.")
    return torch.device(name)


@contextmanager
def one_thread(if_: bool = True) -> Iterator[None]:
    """Small networks gain little from more threads, and lose tenfold when a browser takes one of two cores."""
    threads = torch.get_num_threads()
    if not if_ or threads == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def drain(work: Work[T]) -> T:
    while True:
        try:
            next(work)
        except StopIteration as end:
            return end.value


def derive_seed(*parts: int | str) -> int:
    """One seed from several parts, such as (seed, "step", 17), so that streams do not overlap."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, parts)).encode()).digest()[:7])


def generator(*parts: int | str) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*parts))


@contextmanager
def seeded(*parts: int | str, device: torch.device = CPU) -> Iterator[None]:
    """Seed PyTorch's global generators for a block, then put the user's state back.

    Weight initialisation and dropout take no generator, so the global one has to be borrowed.
    """
    seed = derive_seed(*parts)
    on_cpu = device.type == "cpu"
    with _generators_in_use, torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield
