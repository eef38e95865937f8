"""The checks that `inspect` shows and `train` runs first."""

import json
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from spa_ray.data.checks import check_actions, find_outside, relabel_time_limits
from spa_ray.data.loading import load_dataset
from spa_ray.data.scaling import extremes
from spa_ray.data.transitions import Transitions
from spa_ray.envs.seat import Seat
from spa_ray.envs.specs import Blueprint, check_stored_spec, find_spec
from spa_ray.errors import UserError, note
from spa_ray.settings import Settings
from spa_ray.task.replay import STEPS_A_ROW, Replay, replay
from spa_ray.task.site import Site, plans, survey

REPLAY_SHARE = 0.05
"""The most of `max_env_steps` that replaying may take."""


@dataclass
class Findings:
    """Filled in check by check, so that what was found before a refusal can still be shown."""

    data: Transitions
    site: Site | None = None
    action_bounds: np.ndarray | None = None
    replay: Replay | None = None
    replay_steps: int = 0

    @classmethod
    def load(cls, settings: Settings, dataset: Any = None) -> Findings:
        """`dataset` stands in for one that has no name."""
        if dataset is None and settings.dataset is None:
            raise UserError("No dataset is given. Set `dataset` to a file, or to a Minari id or folder.")
        source = settings.dataset if dataset is None else dataset
        return cls(load_dataset(source, states=plans(settings), **settings.data.model_dump()))

    def check(self, settings: Settings, spec: EnvSpec | None = None, replays: bool = True) -> None:
        """Bring the data into the env's units, or refuse it. `spec` stands in for an env that has no name."""
        data = self.data
        if data.rewards.min() == data.rewards.max():
            note(f"Every reward in {data.origin.name} is {data.rewards[0]:g}, so pre-training has no reward to go by.")
        if (seat := _take_seat(settings, spec, data)) is None:
            self._check_actions(settings, _bounds_without_env(settings, data), "its action space")
            return
        with closing(seat):
            self.site = site = seat.insist(lambda world: survey(world, seat.blueprint, settings, data))
            seat.blueprint, seat.layout, name = site.blueprint, site.layout, site.blueprint.spec.id
            given, own = settings.data.action_bounds, site.action_bounds.reshape(2, -1)
            if given and not (len(given[0]) == len(given[1]) == own.shape[1] and np.allclose(given, own)):
                raise UserError(f"data.action_bounds differs from the action space of {name}. Leave it out.")
            self.data = relabel_time_limits(data, site.blueprint.spec.max_episode_steps)
            self.data = replace(self.data, states=self.data.states if site.takes_logged_states else None)
            self._check_actions(settings, site.action_bounds, name)
            if replays:
                self._replay(seat, settings)

    def _check_actions(self, settings: Settings, bounds: np.ndarray, owner: str) -> None:
        self.action_bounds, data = bounds, self.data
        low, high = bounds.reshape(2, -1)
        unit_box = np.stack([-np.ones_like(low), np.ones_like(high)])
        if settings.data.normalised_actions:
            check_actions(data, unit_box, "normalised actions")
            self.data = replace(data, actions=((high + low) / 2 + (high - low) / 2 * data.actions).astype(np.float32))
            return
        looks_normalised = not np.array_equal([low, high], unit_box) and not find_outside(data.actions, unit_box)
        advice = " If -1 and 1 stand for the bounds, set `--data.normalised_actions true`." * looks_normalised
        check_actions(data, bounds, owner, advice)

    def _replay(self, seat: Seat, settings: Settings) -> None:
        rows, data = settings.data.replay_rows, self.data
        if settings.max_env_steps is not None:
            rows = min(rows, int(REPLAY_SHARE * settings.max_env_steps / STEPS_A_ROW))
        self.replay = seat.insist(lambda world: replay(world, data, rows, settings.data.normalised_actions))
        self.replay_steps = seat.steps
        subject = f"{data.origin.name} does not agree with {seat.blueprint.spec.id}"
        if self.replay and self.replay.fault:
            raise UserError(
                f"{subject}: replaying {self.replay.rows} rows shows that {self.replay.fault} "
                "If it is the env that is off, correct it, or skip this check with `--data.replay_rows 0`."
            )
        if self.replay and not self.replay.agrees:
            note(f"{subject}: {self.replay}. No rescaling or shift explains that, so the log is taken as it is.")


def _take_seat(settings: Settings, spec: EnvSpec | None, data: Transitions) -> Seat | None:
    """Build the env that is asked for, or else the dataset's. Only fine-tuning cannot do without one."""

    def built(spec: EnvSpec) -> Seat:
        blueprint = Blueprint.of(spec, settings.env_kwargs, settings.episode_steps)
        seat = Seat(blueprint, None, settings.resources.env_timeout, settings.resources.env_rebuilds)
        seat.insist(lambda world: world)
        return seat

    if spec or settings.env:
        return built(spec or find_spec(str(settings.env)))
    cause = f"{data.origin.name} names no env."
    if own := data.origin.env_spec:
        try:
            check_stored_spec(json.loads(own.to_json()))
            return built(own)
        except UserError as error:
            cause = f"The env of {data.origin.name} cannot be used. {error}"
    if settings.finetune.env_steps:
        raise UserError(
            f"{cause} To fine-tune, set `env` to a Gymnasium id or `module:Id`; or train offline only, with "
            "`--finetune.env_steps 0`."
        )
    if own:
        note(f"{cause} Going on without an env.")
    return None


def _bounds_without_env(settings: Settings, data: Transitions) -> np.ndarray:
    given, width = settings.data.action_bounds, data.actions.shape[1]
    if given and not (len(given[0]) == len(given[1]) == width and np.less_equal(*given).all()):
        raise UserError(
            f"data.action_bounds is {list(given)}. Give the {width} lowest actions, then the {width} highest."
        )
    if given or data.origin.action_bounds is not None:
        return np.array(given, np.float32) if given else np.asarray(data.origin.action_bounds)
    if settings.data.normalised_actions:
        raise UserError(
            "data.normalised_actions needs the bounds that -1 and 1 stand for. Set `env` or data.action_bounds."
        )
    return extremes(data.actions)
