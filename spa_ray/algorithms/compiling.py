"""Turning a pure step into a fast one that updates its state in place."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from spa_ray.algorithms import products

Step = Callable[..., tuple[Any, dict[str, Tensor]]]


def has_compiler() -> bool:
    """Tell whether the C++ compiler that torch would call is installed."""
    default = {"darwin": "clang++", "win32": "cl"}.get(sys.platform, "g++")
    return shutil.which(os.environ.get("CXX", default)) is not None


def best_precision(device: torch.device) -> str:
    """Choose bfloat16 only on a device with instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        cpu = Path("/proc/cpuinfo")
        native = cpu.exists() and "avx512_bf16" in cpu.read_text()
    return "bfloat16" if native else "float32"


class InPlace:
    """Runs `step(state, *inputs) -> (state, stats)` on one state, and writes the result back into it."""

    def __init__(self, step: Step, state: Any, compiled: bool) -> None:
        self._step, self._compiled = step, compiled
        self._tensors, self._structure = tree_flatten(state)
        self._run: Callable[..., Sequence[Tensor]] | None = None
        self.stat_names: list[str] = []

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Take one step and return its stats, in the order of `stat_names`. Shapes must not change between calls."""
        if self._run is None:
            self._run = self._compile(inputs) if self._compiled else self._apply
        return self._run(*self._tensors, *inputs)[0]

    def _apply(self, *tensors: Tensor) -> list[Tensor]:
        old, inputs = tensors[: len(self._tensors)], tensors[len(self._tensors) :]
        state, stats = self._step(tree_unflatten(old, self._structure), *inputs)
        for before, after in zip(old, tree_leaves(state), strict=True):
            if after is not before:
                before.copy_(after)
        self.stat_names = list(stats)
        return [torch.stack(list(stats.values()))]

    def _compile(self, inputs: Sequence[Tensor]) -> Callable[..., Sequence[Tensor]]:
        # This is torch.compile without its front end, whose guards cost time on every call, and which
        # refuses a ninth variant of one function in a process.
        from torch import _inductor as inductor
        from torch.fx.experimental.proxy_tensor import make_fx

        examples: list[Any] = [*self._tensors, *(tensor.clone() for tensor in inputs)]
        decompositions = products.rewrites(examples[0].device)
        graph = make_fx(lambda *tensors: self._apply(*tensors), decompositions, tracing_mode="fake")(*examples)
        options = {"config_patches": {"size_asserts": False} | _compiler_settings(examples[0].device)}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "TensorFloat32")  # What is left in float32 needs all of its digits.
            # Unlike `inductor.compile`, this uses torch's cache on disk, which later runs and trials share.
            return inductor.standalone_compile(graph, examples, dynamic_shapes="from_example_inputs", options=options)


def _compiler_settings(device: torch.device) -> dict[str, Any]:
    if device.type == "cuda":
        # A kernel this small costs mostly its launch, so independent ones share one. More threads would be processes.
        return {"combo_kernels": True, "combo_kernel_allow_mixed_sizes": 2, "compile_threads": 1}
    return {"compile_threads": min(os.cpu_count() or 1, 8), "cpp.threads": torch.get_num_threads()}
