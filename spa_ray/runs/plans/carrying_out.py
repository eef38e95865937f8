"""`spa-ray collect`: follow a plan with a run's policy, into a Minari dataset."""

import os
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from spa_ray.collection.ledger import ROUNDING
from spa_ray.data.writing import minari_dataset
from spa_ray.envs.seat import Seat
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
from spa_ray.workers.rollouts import Route, Stop, Trip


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
    run, name = Run.open(run), "the plan"
    if not isinstance(plan, PlanFile):
        name, plan = str(plan), PlanFile.load(Path(plan).expanduser())
    terms, planned = plan.collect, sum(len(route.stops) for route in plan.routes)
    spent, steps, rollouts = 0.0, 0, 0
    with closing(open_seat(run, env)) as seat, sigterm_as_ctrl_c():
        fit_seat(seat, run.policy)
        trips = _follow(plan, name, run, seat, derive_seed(run.settings.seed, "collect", zlib.crc32(id.encode())))
        with minari_dataset(id, seat.world.env, seat.world.layout) as (path, store):
            for trip in trips:
                spent += trip.cost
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
            "Cost": f"{spent:,.6g} of {terms.budget:,.6g}",
            "Dataset": f"{id}, in {path}",
        }
    )
    return {"path": path, "rollouts": rollouts, "steps": steps, "cost": spent}


def _follow(plan: PlanFile, name: str, run: Run, seat: Seat, seed: int) -> Iterator[Trip]:
    """Check the plan against the env, and make a trip of each stop. What one leaves of the budget goes to the next."""
    policy, terms = run.policy, plan.collect
    settings = make_settings(run.settings, {"collect": terms.model_dump()}).collect
    check_widths(settings, terms.coordinates, policy.layout.size, [route.home for route in plan.routes])
    seat.forbid(Fence(terms.coordinates, terms.forbidden))
    tariff, stops = seat.insist(lambda world: _read_stops(world, plan, name))
    left, steps = terms.budget * (1 - ROUNDING), terms.rollout_steps
    for worker, route in enumerate(plan.routes):
        position = np.array(route.home)
        for number, stop in enumerate(islice(stops, len(route.stops))):
            job = Route(
                policy=policy,
                tariff=tariff,
                position=position,
                stops=[stop] if stop else [],
                rollout_steps=steps,
                target_steps=steps,
                max_steps=steps,
                allowance=left,
                exploration=Exploration(settings),
                seed=derive_seed(seed, "stop", worker, number),
            )
            with seat.watched():
                trip = job.run(seat)
            position, left = trip.position, left - trip.cost
            yield trip


def _read_stops(world: World, plan: PlanFile, name: str) -> tuple[Tariff, Iterator[Stop | None]]:
    """Return how the plan is priced, and all its stops in order, with None for those that are forbidden."""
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
    allowed = (None if world.is_forbidden(row) else Stop(positions[i], states[i]) for i, row in enumerate(observations))
    return Tariff(metric, terms.coordinates, terms.step_cost, terms.sensitive), allowed
