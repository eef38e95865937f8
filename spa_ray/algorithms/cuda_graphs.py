"""Replaying a block of updates as one CUDA graph. Launching its small kernels one by one takes longer than they do."""

from collections.abc import Callable

import torch
from torch import Tensor


class Replayed:
    """Wraps a function whose shapes never change, and which keeps its state in tensors that never move."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        if self._graph is None:
            return self._record(inputs)
        for fixed, given in zip(self._inputs, inputs, strict=True):
            fixed.copy_(given)
        self._graph.replay()
        return self._output.clone()

    def _record(self, inputs: tuple[Tensor, ...]) -> Tensor:
        """Make the first call for real, which warms the kernels up, and then record it, which runs nothing."""
        self._inputs = [tensor.clone() for tensor in inputs]
        main, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            result = self._function(*self._inputs)
        main.wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        # Other threads talk to the workers meanwhile, and must not spoil the recording.
        with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
            self._output = self._function(*self._inputs)
        self._graph = graph
        return result
