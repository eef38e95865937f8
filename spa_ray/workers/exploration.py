"""How a rollout strays from the policy, and when it has nothing more to find."""

from dataclasses import dataclass

import numpy as np

from spa_ray.policy import Policy
from spa_ray.settings.schema import Collect
from spa_ray.uncertainty.guide import Guide


@dataclass(frozen=True)
class Exploration:
    settings: Collect
    guide: Guide | None = None
    """There is one if the settings ask for its scores."""

    @staticmethod
    def needs_guide(settings: Collect) -> bool:
        return bool(settings.explore_rate or settings.known_steps)

    def draw_noise(self, policy: Policy, observation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """At the set rate, take that of several draws which leads to the most uncertain action."""
        settings, size = self.settings, policy.scaling.action_size
        if not (self.guide and settings.explore_rate and rng.random() < settings.explore_rate):
            return settings.noise * rng.standard_normal(size, dtype=np.float32)
        draws = settings.noise * rng.standard_normal((settings.explore_actions, size), dtype=np.float32)
        return draws[self.guide.most_uncertain(observation, policy.act(observation, draws))]


class Lookout:
    """Watches one rollout. It looks once every `known_steps`, at all the states since it last did."""

    def __init__(self, exploration: Exploration) -> None:
        self._guide, self._steps = exploration.guide, exploration.settings.known_steps
        self._recent: list[np.ndarray] = []
        self._has_left = False

    def is_back(self, observation: np.ndarray) -> bool:
        """Tell whether the rollout has been outside known territory, and has come back to stay."""
        if not (self._guide and self._steps):
            return False
        self._recent.append(observation)
        if len(self._recent) < self._steps:
            return False
        is_known, self._recent = self._guide.is_known(np.stack(self._recent)), []
        self._has_left |= not is_known
        return is_known and self._has_left
