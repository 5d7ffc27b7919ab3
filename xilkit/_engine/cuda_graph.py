"""Replay a training step as one CUDA graph. A small model on a GPU spends its time launching kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP = 3  # ordinary steps before recording, which let Adam and cuDNN allocate


class Replayed:
    """Calls `learn(rows, marked, measure)`, with a graph for each shape of step."""

    def __init__(self, learn: Callable[..., None], device: torch.device) -> None:
        if device.type != "cuda":
            raise ValueError(f"cuda_graph=True needs a CUDA device, but training is on {device.type}.")
        self.learn, self.stream = learn, torch.cuda.Stream(device)
        self.seen: dict[tuple[int, bool], int] = {}
        self.graphs: dict[tuple[int, bool], tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, rows: Tensor, marked: int, measure: bool) -> None:
        shape, usual = (marked, measure), torch.cuda.current_stream(self.stream.device)
        self.seen[shape] = self.seen.get(shape, 0) + 1
        # Where the number of marked images varies, graphs for all of them would fill the memory.
        if self.seen[shape] <= WARM_UP or (shape not in self.graphs and len(self.graphs) >= 4):
            self.stream.wait_stream(usual)
            with torch.cuda.stream(self.stream):
                self.learn(rows, marked, measure)
            usual.wait_stream(self.stream)
            return
        if shape not in self.graphs:
            graph, fixed_rows = self.graphs[shape] = torch.cuda.CUDAGraph(), rows.clone()
            with torch.cuda.graph(graph, stream=self.stream):
                self.learn(fixed_rows, marked, measure)
        graph, fixed_rows = self.graphs[shape]
        fixed_rows.copy_(rows)
        graph.replay()
