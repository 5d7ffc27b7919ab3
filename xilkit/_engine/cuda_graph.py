"""Replay a training step as one CUDA graph. A small model on a GPU spends its time launching kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP = 3  # ordinary steps before recording, which let Adam and cuDNN allocate


class Replayed:
    """Calls `learn(images, annotated, rebalance)`, with a graph for each shape of step."""

    def __init__(self, device: torch.device) -> None:
        if device.type != "cuda":
            raise ValueError(f"cuda_graph=True needs a CUDA device, but training is on {device.type}.")
        self.stream = torch.cuda.Stream(device)
        self.seen: dict[tuple[int, bool], int] = {}
        self.graphs: dict[tuple[int, bool], tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def __call__(self, learn: Callable[..., None], images: Tensor, annotated: Tensor, rebalance: bool) -> None:
        shape = len(annotated), rebalance
        self.seen[shape] = self.seen.get(shape, 0) + 1
        # Where the number of annotated images varies, graphs for all of them would fill the memory.
        if self.seen[shape] <= WARM_UP or (shape not in self.graphs and len(self.graphs) >= 4):
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                learn(images, annotated, rebalance)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if shape not in self.graphs:
            graph, fixed = torch.cuda.CUDAGraph(), (images.clone(), annotated.clone())
            with torch.cuda.graph(graph, stream=self.stream):
                learn(*fixed, rebalance)
            self.graphs[shape] = graph, *fixed
        graph, fixed_images, fixed_annotated = self.graphs[shape]
        fixed_images.copy_(images)
        fixed_annotated.copy_(annotated)
        graph.replay()
