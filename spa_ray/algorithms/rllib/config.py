"""The settings, in the shape of an AlgorithmConfig."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from gymnasium.envs.registration import EnvSpec
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.env.env_context import EnvContext
from ray.tune.registry import ENV_CREATOR, _global_registry
from ray.util import log_once

from spa_ray.algorithms.rllib.learner import SPALearner
from spa_ray.algorithms.rllib.module import SPAModule
from spa_ray.envs.seat import Seat
from spa_ray.envs.specs import find_spec
from spa_ray.errors import UserError
from spa_ray.settings import Settings, flatten, make_settings
from spa_ray.settings.schema import FIELDS, SECTIONS
from spa_ray.settings.sources import anchor, is_setting, unknown_setting
from spa_ray.workers.runner import SPAEnvRunner

ATTRIBUTES = {
    "dataset": "input_",
    "env": "env",
    "env_kwargs": "env_config",
    "seed": "seed",
    "finetune.eta": "eta",
    "learner.alpha": "alpha",
    "learner.gamma": "gamma",
    "learner.learning_rate": "lr",
    "learner.tau": "tau",
    "replay.batch_size": "_train_batch_size_per_learner",
    "replay.n_step": "n_step",
    "evaluation.episodes": "evaluation_duration",
    "resources.workers": "num_env_runners",
    "resources.gpus": "num_gpus_per_learner",
}
"""The settings that have a name in RLlib too. Each is stored once, under that name."""

UNUSED = {
    "train_batch_size": "Set train_batch_size_per_learner.",
    "minibatch_size": "Set train_batch_size_per_learner.",
    "num_epochs": "Set finetune.updates_per_step with `settings`.",
    "rollout_fragment_length": "Set collect.round_steps with `settings`.",
    "num_envs_per_env_runner": "A worker holds one env: raise num_env_runners.",
    "_model_config": "Set network.hidden with `settings`.",
    "evaluation_duration_unit": "Evaluations are whole episodes.",
    "evaluation_config": "Evaluation runs in the env that collects.",
    "grad_clip": "Leave it out.",
}
"""RLlib's options that would have no effect, and so are refused, with what to do instead."""


class SPAConfig(AlgorithmConfig):
    """RLlib's methods reach the settings that it has names for, and `settings` reaches all. Both take search spaces."""

    def __init__(self, algo_class: type | None = None) -> None:
        from spa_ray.algorithms.rllib.algorithm import SPA

        super().__init__(algo_class=algo_class or SPA)
        self.spa: dict[str, Any] = {}
        """The other settings that were given, by dotted name."""
        self.make_seat: Callable[[], Seat] | None = None
        """How a runner builds its env. The Algorithm fills it in."""
        self.settings(**{name: FIELDS[name].default for name in ATTRIBUTES})
        self.env_config: dict[str, Any] = {}
        self.env_runner_cls = SPAEnvRunner
        self.exploration_config: dict[str, Any] = {}
        self.normalize_actions = self.log_sys_usage = self.validate_env_runners_after_construction = False
        self._dont_auto_sync_env_runner_states = True

    def settings(self, **values: Any) -> Self:
        """Set any settings by their own names, as in `settings(pretrain={"updates": 1000})`."""
        for name, value in flatten(values).items():
            if name in ATTRIBUTES:
                setattr(self, ATTRIBUTES[name], value)
            else:
                self.spa = {**self.spa, name: value}
        return self

    def training(self, **options: Any) -> Self:
        """Take `eta`, `alpha`, `tau` and `n_step` beside RLlib's own options."""
        for name in options.keys() - inspect.signature(super().training).parameters.keys():
            if name not in ("eta", "alpha", "tau", "n_step"):
                raise unknown_setting(name)
            setattr(self, name, options.pop(name))
        return super().training(**options)

    def update_from_dict(self, config_dict: Mapping[str, Any]) -> Self:
        """Take the settings' own names too, so that a Tuner's `param_space` can be a plain dict of them."""
        ours = {key: value for key, value in config_dict.items() if key in SECTIONS or is_setting(key)}
        super().update_from_dict({key: value for key, value in config_dict.items() if key not in ours})
        return self.settings(**ours)

    def __setattr__(self, key: str, value: Any) -> None:
        if key == "train_batch_size_per_learner":
            key = ATTRIBUTES["replay.batch_size"]
        if key == "input_":  # Tune runs a trial in a folder of its own.
            value = anchor(value, Path(os.environ.get("TUNE_ORIG_WORKING_DIR", os.curdir)))
        super().__setattr__(key, value)

    def to_settings(self) -> Settings:
        """Check everything that was given, and return it as settings."""
        plain = type(self)()
        for name in vars(self).keys() - vars(plain).keys():
            if not name.startswith("__"):  # Tune's own entries.
                raise unknown_setting(name)
        for name, advice in UNUSED.items():
            if getattr(self, name) != getattr(plain, name):
                raise UserError(f"SPA does not use RLlib's {name.strip('_')}. {advice}")
        if self.num_learners > 1:
            raise UserError(f"num_learners is {self.num_learners}, but SPA has one learner. Leave it out.")
        values = {name: getattr(self, attribute) for name, attribute in ATTRIBUTES.items()}
        cpus = {} if self.num_cpus_per_env_runner == 1 else {"CPU": self.num_cpus_per_env_runner}  # 1 is the default.
        gpus = {"GPU": self.num_gpus_per_env_runner} if self.num_gpus_per_env_runner else {}
        values["resources.for_workers"] = cpus | gpus | self.custom_resources_per_env_runner
        return make_settings(values, self.spa)

    def env_spec(self) -> EnvSpec | None:
        """Wrap an env that is given in RLlib's way: as a class, or as a name from `tune.register_env`."""
        creator = self.env
        if isinstance(creator, str):
            creator = _global_registry.contains(ENV_CREATOR, creator) and _global_registry.get(ENV_CREATOR, creator)
        if not creator:
            return None
        if not inspect.signature(creator).parameters:
            return find_spec(creator)
        return EnvSpec("RLlibEnv", entry_point=lambda **kwargs: creator(EnvContext(kwargs, worker_index=0)))

    def validate(self) -> None:
        log_once(f"{self.algo_class.__name__}_on_new_api_stack")  # Spares users a notice about a stack that SPA lacks.
        super().validate()

    @property
    def is_offline(self) -> bool:
        """False, since SPA reads `input_` itself, and RLlib would read it as Parquet."""
        return False

    @property
    def is_online(self) -> bool:
        """False, since SPA starts the runners itself, and RLlib would wait for them before building the learner."""
        return False

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(SPAModule, self.observation_space, self.action_space)

    def get_default_learner_class(self) -> type[SPALearner]:
        return SPALearner
