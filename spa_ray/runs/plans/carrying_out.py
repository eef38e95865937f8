"""`spa-ray collect`: follow a plan with a run's policy, into a Minari dataset."""

import math
import os
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from spa_ray.collection.ledger import ROUNDING
from spa_ray.data.writing import minari_dataset
from spa_ray.envs.world import World
from spa_ray.errors import EnvError, UserError, note
from spa_ray.planning.costs import Tariff
from spa_ray.planning.regions import Fence
from spa_ray.runs.display import Display
from spa_ray.runs.evaluation import Named, fit_seat, open_seat
from spa_ray.runs.folder import Run
from spa_ray.runs.interrupts import sigterm_as_ctrl_c
from spa_ray.runs.plans.file import PlanFile
from spa_ray.seeding import derive_seed
from spa_ray.settings import make_settings
from spa_ray.task.ground import SAMPLE, check_widths, choose_metric, maze_of
from spa_ray.task.own_starts import check_starts
from spa_ray.workers.exploration import Exploration
from spa_ray.workers.rollouts import Route, Stop


def collect(
    run: Run | str | os.PathLike[str],
    plan: PlanFile | str | os.PathLike[str],
    id: str,
    *,
    env: Named | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Carry the routes out one after another, in one env, and write the Minari dataset `id`.

    Return its `path`, and the `rollouts`, `steps` and `cost` that it took. Each rollout is stored as it ends.
    """
    run = Run.open(run)
    name, plan = (
        ("the plan", plan) if isinstance(plan, PlanFile) else (str(plan), PlanFile.load(Path(plan).expanduser()))
    )
    policy, terms = run.policy, plan.collect
    settings = make_settings(run.settings, {"collect": terms.model_dump() | {"home": None}}).collect
    budget = math.inf if terms.budget is None else terms.budget * (1 - ROUNDING)
    seed = derive_seed(run.settings.seed, "collect", zlib.crc32(id.encode()))
    spent, steps, rollouts, planned = 0.0, 0, 0, sum(len(route.stops) for route in plan.routes)

    with closing(open_seat(run, env)) as seat, sigterm_as_ctrl_c():
        fit_seat(seat, policy)
        check_widths(settings, terms.coordinates, policy.layout.size, [route.home for route in plan.routes])
        seat.forbid(Fence(terms.coordinates, terms.forbidden))
        tariff, stops = seat.insist(lambda world: _read_stops(world, plan, name))
        with minari_dataset(id, seat.world.env, policy.layout) as (path, store):
            for worker, route in enumerate(plan.routes):
                position = np.array(route.home)
                for number in range(len(route.stops)):
                    length, job_seed = terms.rollout_steps, derive_seed(seed, "stop", worker, number)
                    job = Route(
                        policy,
                        tariff,
                        position,
                        [next(stops)],
                        length,
                        length,
                        length,
                        budget - spent,
                        Exploration(settings),
                        job_seed,
                    )
                    with seat.watched():
                        trip = job.run(seat)
                    position, spent = trip.position, spent + trip.cost
                    if trip.rows:
                        store(trip.rows)
                        steps, rollouts = steps + len(trip.rows), rollouts + 1
                    if seat.trouble.is_fatal:
                        raise EnvError(f"{seat.trouble.errors[-1]}\n{id} keeps the {rollouts:,} rollouts before that.")
                    seat.trouble.report()
    if not rollouts:
        raise UserError(f"No stop of {name} is both allowed and within its budget, so nothing was written. Plan again.")
    if rollouts < planned:
        note(
            f"{planned - rollouts:,} of the {planned:,} stops gave no rollout: "
            "the budget no longer covered them, or they are forbidden or failed."
        )
    Display(quiet).table(
        {
            "Collected": f"{steps:,} steps in {rollouts:,} rollouts",
            "Cost": f"{spent:,.6g}" + ("" if terms.budget is None else f" of {terms.budget:,.6g}"),
            "Dataset": f"{id}, in {path}",
        }
    )
    return {"path": path, "rollouts": rollouts, "steps": steps, "cost": spent}


def _read_stops(world: World, plan: PlanFile, name: str) -> tuple[Tariff, Iterator[Stop]]:
    """Return how the plan is priced, and all its stops in order, each with a state that the env takes."""
    stops, terms = [stop for route in plan.routes for stop in route.stops], plan.collect
    if not stops:
        raise UserError(f"{name} has no stops. Plan again.")
    if world.simulator is None:
        raise UserError(
            f"The state of {world.name} cannot be set. Give it get_simulator_state and set_simulator_state."
        )
    given: dict[str, Any] = {"observations": [stop.observation for stop in stops]}
    given |= {"states": [stop.state for stop in stops]} if any(stop.state for stop in stops) else {}
    observations, states = check_starts(given, name, world.layout, world)
    if states is None:
        raise UserError(
            f"{name} holds no states, so {world.name} cannot be set to it. Plan from an .npz with `states`."
        )
    positions = observations[:, terms.coordinates].astype(np.float64)
    for number, (stop, position) in enumerate(zip(stops, positions, strict=True)):
        if stop.position and not (len(stop.position) == len(position) and np.allclose(stop.position, position)):
            raise UserError(
                f"In {name}, stop {number} is at {stop.position}, but its observation is at {position.tolist()}. "
                "To move a stop, plan again with other candidates."
            )
    metric = choose_metric(terms.cost, maze_of(world, terms.coordinates), positions[:SAMPLE])
    return Tariff(metric, terms.coordinates, terms.step_cost, terms.sensitive), map(
        Stop, positions, states, strict=True
    )
