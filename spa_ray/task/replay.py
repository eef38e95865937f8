"""Replaying a few logged rows, to see whether the log and the env agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from spa_ray.data.checks import find_outside
from spa_ray.data.scaling import CHUNK
from spa_ray.data.transitions import Transitions
from spa_ray.envs.world import World

AGREEMENT = 0.01
"""A gap under this share of a typical step is rounding."""
EXPLAINED = 0.2
"""A reading of the log explains a gap if it leaves no more than this share of it."""
PLAUSIBLE_GAIN = 1.5
"""An actuator may be this much stronger or weaker than its model. Beyond it, the log is in other units."""
STEPS_A_ROW = 7
"""The most steps that one row takes: as logged, without its action, and in five other readings."""


class Replay(NamedTuple):
    rows: int
    gap: float
    """How far the env's next observations are from the logged ones, as a share of a typical step."""
    reward_gap: float
    """The same for rewards, as a share of their spread."""
    fault: str | None
    """What is wrong with the log and how to put it right, if that explains a gap."""

    @property
    def agrees(self) -> bool:
        return max(self.gap, self.reward_gap) < AGREEMENT

    def __str__(self) -> str:
        if self.agrees:
            return f"log and env agree on {self.rows} replayed rows"
        return (
            f"on {self.rows} replayed rows, the env's next observations are off by {self.gap:.0%} of a typical step, "
            f"and its rewards by {self.reward_gap:.0%} of their spread"
        )


@dataclass(frozen=True)
class _Sample:
    """Rows whose state the env can be set to."""

    world: World
    data: Transitions
    rows: np.ndarray
    states: list[np.ndarray]
    unit: np.ndarray
    """A typical step, in each column."""

    def play(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far each next observation is off, in typical steps, and each reward."""
        (low, high), results = self.world.action_bounds, []
        for state, action in zip(self.states, actions, strict=True):
            self.world.reset(0, state)
            results.append(self.world.step(np.clip(action.reshape(low.shape), low, high).astype(low.dtype))[:2])
        following, rewards = map(np.array, zip(*results, strict=True))
        return (following - self.data.next_observations[self.rows]) / self.unit, rewards


def replay(world: World, data: Transitions, count: int, normalised: bool) -> Replay | None:
    """Return None if the env cannot be set to any of the rows that were tried."""
    if not (sample := _draw(world, data, count)):
        return None
    misses, rewards = sample.play(data.actions[sample.rows])
    gap, spread = _size(misses), float(data.rewards[:: max(len(data) // CHUNK, 1)].std()) or 1.0
    reward_gaps = {
        shift: float(np.abs(rewards - data.rewards[sample.rows + shift]).mean()) / spread for shift in (0, -1, 1)
    }
    fault = None
    if gap >= AGREEMENT:
        readings = _readings(sample, misses, normalised)
        fault = next((text for text, actions in readings if _size(sample.play(actions)[0]) < EXPLAINED * gap), None)
    elif reward_gaps[0] >= AGREEMENT:
        fault = next((_shifted("rewards", s) for s in (-1, 1) if reward_gaps[s] < AGREEMENT * reward_gaps[0]), None)
    return Replay(len(sample.rows), gap, reward_gaps[0], fault)


def _size(misses: np.ndarray) -> float:
    return float(np.sqrt(np.square(misses).mean(axis=1)).mean())


def _draw(world: World, data: Transitions, count: int) -> _Sample | None:
    """Draw rows from inside episodes, and keep those whose observation comes back when their state is set."""
    if world.simulator is None or len(data) < 3:
        return None
    drawn = 1 + np.random.default_rng(0).choice(len(data) - 2, min(len(data) - 2, 4096 + count), replace=False)
    steps = np.sqrt(np.square(data.next_observations[drawn] - data.observations[drawn]).mean(axis=0))
    # A column that never moves can differ only by rounding.
    unit = np.maximum(steps, 1e-3 * np.abs(data.observations[drawn]).max(axis=0) + 1e-12)
    over = data.terminals | data.timeouts
    rows: list[int] = []
    states: list[Any] = []
    world.reset(0)
    usable = (row for row in drawn[~over[drawn - 1] & ~over[drawn]] if not world.is_forbidden(data.observations[row]))
    for row in islice(usable, 10 * count):
        shown = world.ask(world.simulator.state_from, world.layout.unflatten(data.observations[row]))
        for state in (None if data.states is None else data.states[row], shown):
            gaps = np.inf if state is None else np.abs(world.restore(state) - data.observations[row]) / unit
            if np.median(gaps) < AGREEMENT:  # Ant and Humanoid also observe forces that only a step brings about.
                rows.append(row)
                states.append(state)
                break
        if len(rows) == count:
            break
    return _Sample(world, data, np.array(rows), states, unit) if rows else None


def _readings(sample: _Sample, misses: np.ndarray, normalised: bool) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the usual mistakes with actions, each with the actions that the env would then really have taken."""
    data, (low, high) = sample.data, sample.world.action_bounds.reshape(2, -1)
    actions, centre, radius = data.actions[sample.rows], (high + low) / 2, (high - low) / 2
    if normalised:
        advice = "its actions are in the env's units already. Leave data.normalised_actions out."
        yield advice, (actions - centre) / (radius + (radius == 0))
    elif not find_outside(actions, np.array([-1.0, 1.0])):
        advice = "its actions run from -1 to 1 in place of the env's bounds. Set `--data.normalised_actions true`."
        yield advice, centre + radius * actions
    if not find_outside(actions, np.array([0.0, 1.0])):
        yield "its actions are shares of their range. Log them in the env's units.", low + 2 * radius * actions
    for shift in (-1, 1):
        yield _shifted("actions", shift), data.actions[sample.rows + shift]
    idle = sample.play(0 * actions)[0]
    effect = misses - idle
    gain = -(idle * effect).sum() / max(np.square(effect).sum(), 1e-12)
    if abs(gain) > 0.01 and not 1 / PLAUSIBLE_GAIN < gain < PLAUSIBLE_GAIN:
        yield f"the env took about {gain:.2g} times its actions. Log them in the env's units.", gain * actions


def _shifted(column: str, shift: int) -> str:
    return (
        f"its {column} stand one row too {'late' if shift > 0 else 'early'}. Shift them, so that a row holds an "
        "observation, the action taken on it and that action's reward."
    )
