"""From settings to all that a run starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gymnasium.envs.registration import EnvSpec

from spa_ray.data.scaling import Scaling, reward_scale, standardiser
from spa_ray.data.transitions import Transitions
from spa_ray.envs.layout import Layout
from spa_ray.envs.scores import References, d4rl_references
from spa_ray.envs.specs import find_spec
from spa_ray.errors import UserError
from spa_ray.policy import Policy
from spa_ray.settings import Settings, make_settings
from spa_ray.task.findings import Findings
from spa_ray.task.ground import layout_of_log
from spa_ray.task.site import Site, plans

if TYPE_CHECKING:
    from spa_ray.algorithms.own_loss import LossCheck


@dataclass(frozen=True)
class Task:
    """A run's inputs, known to fit together. Its settings have the automatic choices filled in."""

    settings: Settings
    data: Transitions
    layout: Layout
    scaling: Scaling
    site: Site | None
    """None when there is no env, and so nothing but pre-training."""
    references: References | None
    replay_steps: int
    loss: LossCheck | None
    """What the user's actor loss did when it was tried."""

    @property
    def plans(self) -> bool:
        return plans(self.settings)

    @cached_property
    def fingerprint(self) -> str:
        return self.data.fingerprint()

    def policy(self, actor: dict[str, Any]) -> Policy:
        origin = self.data.origin
        return Policy(actor, self.scaling, self.layout, origin.observation_names, origin.action_names)


def prepare(settings: Settings, dataset: Any = None, spec: EnvSpec | None = None, replays: bool = True) -> Task:
    """Load and check what `settings` name. `dataset` and `spec` stand in for ones that have no name."""
    spec = spec or (find_spec(settings.env) if settings.env else None)
    strategy = settings.collect.strategy or ("reset" if settings.collect.budget is None else "joint")
    settings = make_settings(settings, {"collect.strategy": strategy})
    findings = Findings.load(settings, dataset)
    findings.check(settings, spec, replays)
    data, site = findings.data, findings.site
    assert findings.action_bounds is not None

    scale = settings.learner.reward_scale or reward_scale(data.rewards)
    settings = make_settings(settings, {"learner.reward_scale": scale})
    layout = site.layout if site else layout_of_log(data)
    return Task(
        settings=settings,
        data=replace(data, origin=replace(data.origin, layout=layout)),
        layout=layout,
        scaling=Scaling(*standardiser(data.observations, layout), findings.action_bounds),
        site=site,
        references=references_for(data, site.blueprint.spec) if site else None,
        replay_steps=findings.replay_steps,
        loss=_try_loss(settings, data.actions.shape[1]),
    )


def references_for(data: Transitions, spec: EnvSpec) -> References | None:
    own = data.origin.references if data.origin.env_spec and data.origin.env_spec.id == spec.id else None
    return own or d4rl_references(spec.name)


def _try_loss(settings: Settings, action_size: int) -> LossCheck | None:
    finetune = settings.finetune
    if finetune.actor_loss is None:
        if finetune.actor_loss_args:
            raise UserError("finetune.actor_loss_args is set, but no finetune.actor_loss that could take them.")
        return None
    if finetune.method == "iql":
        raise UserError("finetune.actor_loss replaces Eq. 6, which IQL does not use. Choose another finetune.method.")
    from spa_ray.algorithms.own_loss import check_loss, load_loss  # It loads torch.

    loss = load_loss(finetune.actor_loss, finetune.actor_loss_args)
    return check_loss(loss, settings.replay.batch_size, action_size, traced=bool(settings.learner.compile))
