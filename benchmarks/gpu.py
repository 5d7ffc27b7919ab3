"""A step on a CUDA device, against the plain eager loop: `python benchmarks/gpu.py [STRATEGY ...]`."""

import sys
from dataclasses import replace

import torch
from speed import STRATEGIES, paper_step, plain_step, race

import xilkit as xk


def hundred(step):
    return lambda: ([step() for _ in range(100)], torch.cuda.synchronize())


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("There is no CUDA device here.")
    task = xk.datasets.decoy_mnist()
    task = replace(task, val=task.val[:0])
    print(torch.cuda.get_device_name())
    for name in sys.argv[1:] or ["none", *STRATEGIES]:
        steps = {"plain": plain_step(task, "cuda"), "eager": paper_step(task, name, device="cuda")}
        steps["graph"] = paper_step(task, name, device="cuda", cuda_graph=True)
        seconds = race({kind: hundred(step) for kind, step in steps.items()}, rounds=5)
        print(f"{name:11}", *(f"{kind} {value * 10:6.2f} ms" for kind, value in seconds.items()), sep="   ")
