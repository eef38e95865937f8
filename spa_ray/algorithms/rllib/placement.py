"""How much of the cluster the learner and the workers ask for."""

from dataclasses import dataclass, replace

import ray
import torch
from ray._private.utils import get_num_cpus
from ray.tune import PlacementGroupFactory

from spa_ray.errors import UserError
from spa_ray.settings.schema import Resources

SHARED_CPU = 0.01
"""What a worker reserves when there is no CPU for each. Asking for more than exists would wait for ever."""
ROOM_FOR_THREADS = 4
"""The free CPUs that a second thread needs. Threads wait for each other, so on a busy core two are slower than one."""


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus_per_worker: float
    gpus: float
    threads: int = 1
    remote_learner: bool = False

    @classmethod
    def request(cls, resources: Resources, offered: dict[str, float]) -> "Placement":
        has_gpu = offered.get("GPU", 0) > 0
        gpus = float(has_gpu) if resources.gpus == "auto" else resources.gpus
        if gpus and not has_gpu:
            raise UserError(f"resources.gpus is {gpus:g}, but the cluster has no GPU. Set it to auto or 0.")
        return cls(resources.workers, 1 if offered.get("CPU", 0) > resources.workers else SHARED_CPU, gpus)

    @classmethod
    def here(cls, resources: Resources) -> "Placement":
        """Place an Algorithm that is being built in this process."""
        if group := ray.util.get_current_placement_group():  # A trial has what `bundles` asked for.
            first, *others = group.bundle_specs
            return cls(resources.workers, others[0]["CPU"] if others else 0, first.get("GPU", 0))
        offered = ray.cluster_resources() | {"CPU": ray.available_resources().get("CPU", 0)}
        wish = cls.request(resources, offered)
        own_node = ray.get_runtime_context().get_node_id()
        elsewhere = any(node["Resources"].get("GPU") for node in ray.nodes() if node["NodeID"] != own_node)
        free = min(offered["CPU"] - resources.workers, get_num_cpus())
        wish = replace(wish, threads=2 if free >= ROOM_FOR_THREADS else 1)
        if not wish.gpus or torch.cuda.is_available():
            return wish
        # Ray may count a GPU on this machine that a CPU build of torch cannot use.
        return replace(wish, gpus=wish.gpus if elsewhere else 0, remote_learner=elsewhere)

    def bundles(self) -> PlacementGroupFactory:
        return PlacementGroupFactory([{"CPU": 0.9, "GPU": self.gpus}] + [{"CPU": self.cpus_per_worker}] * self.workers)
