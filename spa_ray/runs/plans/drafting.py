"""`spa-ray plan`: where the next rollouts are worth their cost."""

import io
import math
import os
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from spa_ray.collection.candidates import Candidates, starts_on, thin
from spa_ray.data.transitions import Transitions
from spa_ray.envs.seat import Seat
from spa_ray.errors import UserError
from spa_ray.files import make_folder, write_atomically
from spa_ray.planning import Plan, Problem, solve
from spa_ray.planning.costs import Tariff
from spa_ray.runs.arguments import gather
from spa_ray.runs.display import Display
from spa_ray.runs.plans.file import PlanFile, PlannedRoute, PlannedStop, Terms
from spa_ray.seeding import derive_seed
from spa_ray.settings import Settings, make_settings
from spa_ray.task.findings import Findings
from spa_ray.task.ground import Ground, lay_out, layout_of_log, spread_over
from spa_ray.uncertainty import fit_uncertainty

File = str | os.PathLike[str]

MOST_CANDIDATES = 5000
WORK = 2.0
"""The solver's effort. It is not a time, so that the same command gives the same plan."""


def plan(
    config: File | None = None,
    *,
    out: File = "plan.json",
    margin: float | None = None,
    quiet: bool = False,
    **settings: Any,
) -> PlanFile:
    """Plan how to spend collect.budget, write the plan to `out` and a picture of it beside that.

    `margin` is set aside for each journey from a stop, since a rollout does not end where it began. By default it is
    how far the log moves in one rollout. `settings` override the YAML file `config`, as for `train`.
    """
    given, dataset, spec = gather(config, settings)
    wanted, path = _complete(make_settings(given), margin), _check_free(Path(out).expanduser())
    collect, findings = wanted.collect, Findings.load(wanted, dataset)
    findings.check(make_settings(wanted, {"finetune.env_steps": 0}), spec, replays=False)
    data, ground = findings.data, _ground(wanted, findings)
    candidates, prizes = _candidates(wanted, data, ground)

    workers, positions = max(wanted.resources.workers, 1), ground.tariff.position(candidates.observations)
    steps = (
        min(collect.rollout_steps, findings.site.blueprint.episode_steps) if findings.site else collect.rollout_steps
    )
    margin = _drift(ground.tariff, data, steps) if margin is None else margin
    problem = ground.tariff.pose(
        np.tile(ground.home, (workers, 1)),
        positions,
        prizes,
        budget=collect.budget or 0.0,
        steps=steps,
        max_stops=math.ceil(wanted.finetune.env_steps / (workers * steps)),
        margin=margin,
    )
    if not (least := problem.cost[0, workers:].min()) <= problem.budget:
        raise UserError(
            f"collect.budget is {collect.budget:,.6g}, but one rollout costs at least {least:,.6g}. Raise it."
        )
    solved = solve(problem, str(collect.strategy), work=WORK, seed=derive_seed(wanted.seed, "plan"))

    terms = collect.model_dump(include=set(Terms.model_fields))
    result = PlanFile(
        dataset=data.origin.name,
        env=findings.site.blueprint.spec.id if findings.site else None,
        strategy=collect.strategy,
        cost=solved.cost,
        prize=solved.prize,
        optimal=solved.optimal,
        margin=margin,
        collect=Terms(**terms | {"coordinates": ground.tariff.coordinates, "rollout_steps": steps}),
        routes=_routes(problem, solved, candidates, ground),
    )
    result.save(make_folder(path.parent) / path.name)
    write_atomically(path.with_suffix(".png"), _picture(result, data, ground, positions, prizes))
    _show(Display(quiet), result, len(prizes), path)
    return result


def _complete(settings: Settings, margin: float | None) -> Settings:
    if settings.collect.strategy == "reset" or not settings.finetune.env_steps:
        raise UserError(
            "A plan needs starts to choose and steps to take. Change collect.strategy or finetune.env_steps."
        )
    if settings.collect.budget is None:
        raise UserError("A plan needs a budget. Set it with `--collect.budget`.")
    if margin is not None and not 0 <= margin < math.inf:
        raise UserError(f"margin is {margin}. Give a cost of 0 or more.")
    return make_settings(settings, {"collect.strategy": settings.collect.strategy or "joint"})


def _check_free(path: Path) -> Path:
    """Let a plan replace an earlier one, and nothing else."""
    if path.suffix.lower() != ".json":
        raise UserError(f"A plan is JSON, so `out` cannot be {path}. Give a name that ends in .json.")
    if path.exists():
        try:
            PlanFile.load(path)
        except UserError:
            raise UserError(f"{path} exists, and is not a plan. Choose another `out`.") from None
    elif (picture := path.with_suffix(".png")).exists():
        raise UserError(f"The plan's picture would replace {picture}. Remove it, or choose another `out`.")
    return path


def _ground(settings: Settings, findings: Findings) -> Ground:
    if (site := findings.site) is None:
        return lay_out(settings, findings.data, None, planned=True)
    patience = settings.resources.env_timeout, settings.resources.env_rebuilds
    with closing(Seat(site.blueprint, site.layout, *patience)) as seat:
        return seat.insist(lambda world: lay_out(settings, findings.data, world, planned=True))


def _candidates(settings: Settings, data: Transitions, ground: Ground) -> tuple[Candidates, np.ndarray]:
    """A short list is taken to be meant, and only a longer one is thinned."""
    collect, rng = settings.collect, np.random.default_rng(derive_seed(settings.seed, "candidates"))
    if (drawn := starts_on(ground, data).draw(MOST_CANDIDATES, rng)) is None:
        raise UserError(f"Neither {data.origin.name} nor its env offers states to start from. Give `--candidates`.")
    prizes = fit_uncertainty(data, collect.uncertainty, settings.seed)(drawn.observations, drawn.episodes)
    kept = np.sort(np.unique(drawn.observations, axis=0, return_index=True)[1])
    while len(kept) > collect.candidates:
        fewer = kept[thin(ground.tariff.position(drawn.observations[kept]), prizes[kept])]
        kept = fewer if len(fewer) < len(kept) else kept[np.argsort(-prizes[kept], kind="stable")[: collect.candidates]]
    return drawn.take(kept), prizes[kept]


def _drift(tariff: Tariff, data: Transitions, steps: int) -> float:
    """Return the mean cost of going back to where the log was `steps` earlier."""
    first = spread_over(np.arange(len(data)), 1000)
    last = np.minimum(first + steps - 1, data.ends[np.searchsorted(data.ends, first)])
    costs = tariff.metric(tariff.position(data.next_observations[last]), tariff.position(data.observations[first]))
    return float(costs.sum(where=np.isfinite(costs)) / len(costs))


def _routes(problem: Problem, solved: Plan, candidates: Candidates, ground: Ground) -> list[PlannedRoute]:
    def stop(origin: int, place: int) -> PlannedStop:
        i = place - len(problem.starts)
        observation = candidates.observations[i].astype(str).astype(np.float64)  # With no more digits than it has.
        return PlannedStop(
            candidate=None if candidates.numbers is None else int(candidates.numbers[i]),
            position=ground.tariff.position(observation).tolist(),
            prize=problem.prize[place],
            cost=problem.cost[origin, place],
            observation=observation.tolist(),
            state=None if candidates.states[i] is None else candidates.states[i].tolist(),
        )

    return [
        PlannedRoute(home=ground.home.tolist(), stops=[stop(*leg) for leg in pairwise([worker, *route])])
        for worker, route in enumerate(solved.routes)
    ]


def _picture(result: PlanFile, data: Transitions, ground: Ground, positions: np.ndarray, prizes: np.ndarray) -> bytes:
    from spa_ray.reports.routes import draw_routes

    names = data.origin.observation_names or layout_of_log(data).names
    figure = draw_routes(
        ground,
        ground.tariff.position(spread_over(data.observations, 30_000)),
        positions,
        prizes,
        [np.array([route.home, *(stop.position for stop in route.stops)]) for route in result.routes],
        [names[column] for column in ground.tariff.coordinates],
    )
    figure.suptitle(f"{_size(result)}, at a cost of {result.cost:,.5g} of {result.collect.budget:,.5g}")
    figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
    return picture.getvalue()


def _size(result: PlanFile) -> str:
    counts = " + ".join(f"{len(route.stops):,}" for route in result.routes)
    return f"{counts} rollouts of up to {result.collect.rollout_steps:,} steps"


def _show(display: Display, result: PlanFile, candidates: int, path: Path) -> None:
    display.table(
        {
            "Routes": f"{_size(result)}, from {candidates:,} candidates",
            "Cost": f"{result.cost:,.6g} of {result.collect.budget:,.6g}, with {result.margin:,.3g} a journey to spare",
            "Prize": f"{result.prize:,.6g} by {result.strategy}" + ", proved optimal" * result.optimal,
            "Plan": str(path),
            "Picture": str(path.with_suffix(".png")),
        }
    )
