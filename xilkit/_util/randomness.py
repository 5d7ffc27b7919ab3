"""Seeded randomness that leaves the user's own alone."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from xilkit._util.devices import CPU

_generators_in_use = threading.RLock()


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
