"""The paper's random controls, which constrain exactly as many rows as SPA would.

A batch's rows are drawn independently, so a choice by their order is a random one.
"""

from torch import Tensor


def mask_at_random(mask: Tensor) -> Tensor:
    """Give each row another row's verdict (random-SPA)."""
    return mask.roll(1)


def correct_at_random(proficient: Tensor, corrected: Tensor) -> Tensor:
    """Keep as many proficient rows as Eq. 5 keeps, whatever their values (SPA-RC)."""
    return proficient & (proficient.cumsum(0) <= corrected.sum())
