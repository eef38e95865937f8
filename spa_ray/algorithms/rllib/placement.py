"""What the learner, the planner and the workers ask of the cluster, and where they get it."""

import uuid
from dataclasses import dataclass, replace
from typing import Any

import ray
import torch
from ray._private.utils import get_num_cpus
from ray.tune import PlacementGroupFactory
from ray.util.placement_group import PlacementGroup
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from spa_ray.algorithms.rllib.cluster import is_joined, nodes_arriving
from spa_ray.errors import UserError
from spa_ray.settings.schema import Resources

LEARNER_CPU = 0.9
"""It leaves room on the same core for workers that share."""
SHARED_CPU = 0.01
"""What a role reserves when there is no CPU for each. Asking for more than exists would wait for ever."""
ROOM_FOR_THREADS = 4
"""The free CPUs that a second thread needs. Threads wait for each other, so on a busy core two are slower than one."""

Demand = dict[str, float]


@dataclass(frozen=True)
class Placement:
    learner: Demand
    worker: Demand
    planner: Demand
    workers: int
    wait_seconds: float
    remote_learner: bool = False
    threads: int = 1

    @classmethod
    def request(cls, resources: Resources, offered: Demand, remote_learner: bool = False) -> Placement:
        cpus = offered.get("CPU", 0)
        gpus = float(offered.get("GPU", 0) > 0) if resources.gpus == "auto" else resources.gpus
        if not is_joined() and resources.gpus == "auto" and not torch.cuda.is_available():
            gpus = 0  # Ray counts a GPU on this machine even if this build of torch cannot use it.
        return cls(
            learner=_positive({"CPU": LEARNER_CPU if cpus >= 1 else SHARED_CPU, "GPU": gpus} | resources.for_learner),
            worker=_positive({"CPU": 1 if cpus >= resources.workers + 1 else SHARED_CPU} | resources.for_workers),
            planner=_positive(resources.for_planner) if resources.workers else {},
            workers=resources.workers,
            wait_seconds=resources.wait_seconds,
            remote_learner=remote_learner,
            threads=2 if resources.for_learner.get("CPU", 0) >= 2 else 1,
        )

    @classmethod
    def here(cls, resources: Resources) -> Placement:
        """Place an Algorithm that is being built in this process."""
        if group := ray.util.get_current_placement_group():  # A trial has what `for_trial` asked for.
            learner, *others = group.bundle_specs
            wish = cls.request(resources, {})
            return replace(wish, learner=learner, worker=others[0] if others else {})
        cpus = ray.available_resources().get("CPU", 0)
        wish = cls.request(resources, ray.cluster_resources() | {"CPU": cpus}, remote_learner=is_joined())
        has_room = not wish.remote_learner and min(cpus - wish.workers, get_num_cpus()) >= ROOM_FOR_THREADS
        return replace(wish, threads=2) if has_room else wish

    @property
    def gpus(self) -> float:
        return self.learner.get("GPU", 0)

    @property
    def bundles(self) -> dict[str, Demand]:
        """What each actor reserves. The planner mostly needs nothing, since it runs while the workers wait for it."""
        roles = {f"worker-{i + 1}": self.worker for i in range(self.workers)}
        roles |= {"planner": self.planner, "learner": self.learner if self.remote_learner else {}}
        return {role: demand for role, demand in roles.items() if demand}

    def for_trial(self, memory: float = 0, node: str | None = None) -> PlacementGroupFactory:
        """Add the trial's own process, which takes that much memory on that node, or holds the learner."""
        bundles = [{"memory": memory} if self.remote_learner else self.learner, *self.bundles.values()]
        labels = [{"ray.io/node-id": node}] + [{}] * len(self.bundles) if node else None
        return PlacementGroupFactory(bundles, "SPREAD", bundle_label_selector=labels)

    def reserve(self, bundles: list[Demand]) -> PlacementGroup:
        """Wait until the cluster has room for all of them. That is also what makes an autoscaler add nodes."""
        group, offered = ray.util.placement_group(bundles, "SPREAD"), ray.cluster_resources()
        can_come = is_joined() or all(offered.get(name, 0) >= amount for name, amount in _total(bundles).items())
        with nodes_arriving():
            if not (can_come and group.wait(max(self.wait_seconds, 1))):
                ray.util.remove_placement_group(group)
                raise self.unmet("The run", bundles, waited=can_come)
        return group

    def unmet(self, who: str, bundles: list[Demand], waited: bool = True) -> UserError:
        asked, free, offered = _total(bundles), ray.available_resources(), ray.cluster_resources()
        amounts = (
            f"{n:g} {name} ({free.get(name, 0):g} free of {offered.get(name, 0):g})" for name, n in asked.items()
        )
        return UserError(
            f"{who} asks for {', '.join(amounts)}, which the cluster "
            + (f"did not give within {self.wait_seconds:g} s (resources.wait_seconds). " if waited else "cannot give. ")
            + "Add nodes, or ask for less under `resources`."
        )


class Reservation:
    """A placement's hold on the cluster. In a Tune trial it is the trial's."""

    def __init__(self, place: Placement, run: str) -> None:
        self.place, self._run = place, run
        self._group = ray.util.get_current_placement_group()
        self._is_own = self._group is None
        if self._is_own and not place.remote_learner and place.learner.keys() - {"CPU"}:
            ray.util.remove_placement_group(place.reserve([place.learner | {"CPU": 0}]))  # Only a check.
        if self._is_own and place.bundles:
            self._group = place.reserve(list(place.bundles.values()))

    def options(self, role: str) -> dict[str, Any]:
        """Return the options for a role's actor, with the name that it has in Ray's dashboard."""
        roles, demand = list(self.place.bundles), dict(self.place.bundles.get(role, {}))
        bundle = roles.index(role) + (not self._is_own) if role in roles else -1
        return {
            "name": f"spa-{role} {self._run} #{uuid.uuid4().hex[:6]}",
            "num_cpus": demand.pop("CPU", 0),
            "num_gpus": demand.pop("GPU", 0),
            "memory": demand.pop("memory", 0),
            "resources": demand,
            "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group, bundle) if role in roles else "SPREAD",
        }

    def release(self) -> None:
        if self._is_own and self._group:
            ray.util.remove_placement_group(self._group)


def _positive(demand: Demand) -> Demand:
    return {name: amount for name, amount in demand.items() if amount}


def _total(bundles: list[Demand]) -> Demand:
    return _positive({name: sum(each.get(name, 0) for each in bundles) for bundle in bundles for name in bundle})
