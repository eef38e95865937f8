"""Reading Gymnasium spaces, and refusing those that the method cannot handle."""

from collections.abc import Iterator

import numpy as np
from gymnasium import Space, spaces

from spa_ray.envs.layout import Layout, Part, is_image
from spa_ray.errors import UserError


def layout_of(space: Space, owner: str) -> Layout:
    """Lay an observation space out in its own order, as `gymnasium.spaces.flatten` does."""

    def parts(space: Space, keys: tuple[str, ...]) -> Iterator[Part]:
        if isinstance(space, spaces.Dict):
            for key, inner in space.items():
                yield from parts(inner, (*keys, key))
        elif isinstance(space, spaces.Box) and not is_image(space.shape, space.dtype):
            yield Part(keys, space.shape)
        else:
            raise UserError(
                f"{owner} observes {space}. spa-ray takes vectors of numbers (a Box, or a Dict of them), "
                "not images or categories: convert them to features first."
            )

    return Layout(tuple(parts(space, ())))


def action_bounds(space: Space, owner: str) -> np.ndarray:
    """Return the lowest and the highest action, stacked."""
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise UserError(f"{owner} acts in {space}. spa-ray needs continuous actions: a Box of floats.")
    if not space.is_bounded():
        raise UserError(f"{owner} has unbounded actions, {space}. Give its action space finite bounds.")
    return np.stack([space.low, space.high])
