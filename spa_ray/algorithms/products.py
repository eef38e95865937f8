"""Sending each float32 product of a compiled update to the routine that is fastest for its shape and processor."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

THIN = 64
"""A product with a side shorter than this does not repay oneDNN's cost per call."""

# An operator of our own, because torch's compiler accepts oneDNN's only with constant weights.
_library = torch.library.Library("spa_ray", "DEF")
_library.define("product(Tensor a, Tensor b) -> Tensor")
_library.impl("product", lambda a, b: torch.ops.mkldnn._linear_pointwise.default(a, b.T, None, "none", [], ""), "CPU")
_library.impl("product", lambda a, b: a.new_empty(a.shape[0], b.shape[1]), "Meta")


def rewrites(device: torch.device) -> dict[Any, Callable[..., Any]]:
    """Return the operators to replace while the update is traced.

    torch calls MKL, which takes slow paths on AMD's processors. On Intel's, each of these rewrites would cost time.
    """
    is_amd = torch.cpu.get_capabilities().get("sse4a", False)  # No Intel processor has these instructions.
    usable = device.type == "cpu" and is_amd and torch.backends.mkldnn.is_available()
    return {torch.ops.aten.mm.default: _product} if usable else {}


def _product(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype != torch.float32:
        return NotImplemented
    # With AVX-512, MKL reaches half of oneDNN's speed. With only AVX2 it is the faster one.
    if min(*a.shape, *b.shape) >= THIN and torch.backends.cpu.get_cpu_capability() == "AVX512":
        return torch.ops.spa_ray.product(a, b)
    if b.shape[1] < min(len(a), THIN):  # MKL is several times faster on a wide result than on a tall one.
        return (b.T @ a.T).T
    return NotImplemented
