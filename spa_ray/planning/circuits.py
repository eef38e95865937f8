"""The CP-SAT model: some workers' routes as circuits, in which some stops are free and the rest stay."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from ortools.sat.python import cp_model

from spa_ray.planning.effort import Effort
from spa_ray.planning.problem import Problem, Routes

ARCS, NEAREST = 180, 5
"""A sparse circuit joins each place to as many of its nearest as make ARCS arcs, and to NEAREST at least."""
WORK_PER_MODEL, WORK_PER_ARC = 5e-4, 1e-5
"""Building and loading a model, which CP-SAT does not count."""

TUNING = {
    "num_workers": 1,
    "catch_sigint_signal": False,
    # The linear relaxation with subtour cuts does the work. On models this small the rest costs more than it saves.
    "linearization_level": 2,
    "add_lp_constraints_lazily": False,
    "max_cut_rounds_at_level_zero": 5,
    "cp_model_presolve": False,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "use_sat_inprocessing": False,
    **{f"add_{kind}_cuts": False for kind in ("cg", "clique", "mir", "rlt", "zero_half")},
}

Arc = tuple[int, int]


@dataclass(frozen=True)
class Part:
    """What a model may change: these workers may drop, move or take up these stops."""

    workers: Sequence[int]
    free: Sequence[int]

    @classmethod
    def whole(cls, problem: Problem) -> Part:
        return cls(range(len(problem.starts)), problem.candidates.tolist())


def replan(
    problem: Problem,
    routes: Routes,
    part: Part,
    effort: Effort,
    *,
    budget: float,
    price: float,
    work: float,
    until: float = 1,
) -> tuple[Routes, bool]:
    """Seek the most prize less `price` times cost, over short arcs. Also return whether the search finished."""
    model = _Model(problem, routes, part, budget, sparse=True)
    unit = _unit(problem.prize[part.free].max(initial=0) or problem.prize.max(), bits=20)
    model.sat.maximize(model.prize(unit) - model.cost(unit / price if price else math.inf))
    return model.solve(effort, work, until)


def prove(problem: Problem, routes: Routes, effort: Effort, until: float) -> tuple[Routes, bool]:
    """Seek the most prize over every arc, then the least cost for it. Also return whether no plan gathers more."""
    model = _Model(problem, routes, Part.whole(problem), problem.budget, sparse=False)
    unit = _unit(problem.prize[problem.candidates].max(), bits=40)
    model.sat.maximize(model.prize(unit))
    richest, proved = model.solve(effort, until=until)
    while not problem.affords(richest):  # Costs round down in this model, so that it misses no plan.
        model.forbid_last()
        richest, proved = model.solve(effort, until=until)
    if not proved:
        return richest, False
    model.sat.add(model.prize(unit) >= sum(round(problem.prize[stop] / unit) for route in richest for stop in route))
    model.sat.minimize(model.cost(_unit(problem.total_cost(richest), bits=24)))
    return problem.best(richest, model.solve(effort, until=1)[0]), True


def _unit(largest: float, bits: int) -> float:
    """Return the unit in which `largest` has this many bits. A power of two keeps whole numbers exact."""
    return math.ldexp(1, max(math.frexp(largest)[1] - bits, -1000))


class _Model:
    """One circuit a worker, which share the free stops and what the other workers leave of the budget."""

    def __init__(self, problem: Problem, routes: Routes, part: Part, budget: float, sparse: bool) -> None:
        self.sat, self._problem, self._routes = cp_model.CpModel(), problem, routes
        self._circuits = {w: _Circuit(self.sat, problem, w, routes[w], part.free, budget, sparse) for w in part.workers}
        circuits = self._circuits.values()
        self._arcs = [used for circuit in circuits for used in circuit.arcs.values()]
        self._costs = np.concatenate([circuit.costs for circuit in circuits])
        self._last: list[cp_model.IntVar] = []
        if len(circuits) > 1:
            for stop in part.free:
                self.sat.add_at_most_one(circuit.visits[stop] for circuit in circuits)
        if math.isfinite(budget):
            current = np.concatenate([circuit.current for circuit in circuits])
            room = budget - problem.total_cost(routes) + self._costs[current].sum() if sparse else budget
            unit = _unit(room, bits=20 if sparse else 30)
            units = self._in_units(self._costs, unit, np.ceil if sparse else np.floor)
            allowed = max(math.floor(room / unit), int(units[current].sum()))
            self.sat.add(cp_model.LinearExpr.weighted_sum(self._arcs, units.tolist()) <= allowed)

    def prize(self, unit: float) -> cp_model.LinearExpr:
        visits = [visited for circuit in self._circuits.values() for visited in circuit.visits.values()]
        stops = [stop for circuit in self._circuits.values() for stop in circuit.visits]
        return cp_model.LinearExpr.weighted_sum(visits, self._in_units(self._problem.prize[stops], unit).tolist())

    def cost(self, unit: float) -> cp_model.LinearExpr:
        return cp_model.LinearExpr.weighted_sum(self._arcs, self._in_units(self._costs, unit).tolist())

    def solve(self, effort: Effort, work: float = math.inf, until: float = 1) -> tuple[Routes, bool]:
        """Search for at most `work`, and no further than the effort's progress `until`."""
        if effort.progress >= until:
            return self._routes, False
        effort.charge(WORK_PER_MODEL + WORK_PER_ARC * len(self._arcs))
        solver = cp_model.CpSolver()
        for name, value in TUNING.items():
            setattr(solver.parameters, name, value)
        solver.parameters.random_seed = effort.seed % 2**31
        solver.parameters.max_deterministic_time = min(work, effort.work_until(until))
        solver.parameters.max_time_in_seconds = effort.seconds_until(until)
        status = solver.solve(self.sat)
        effort.charge(solver.deterministic_time)
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return self._routes, False
        self._last = [used for used in self._arcs if solver.boolean_value(used)]
        found = {worker: circuit.route(solver) for worker, circuit in self._circuits.items()}
        return [found.get(worker, route) for worker, route in enumerate(self._routes)], status == cp_model.OPTIMAL

    def forbid_last(self) -> None:
        self.sat.add_bool_or(~used for used in self._last)

    @staticmethod
    def _in_units(values: np.ndarray, unit: float, rounding: Callable = np.rint) -> np.ndarray:
        return rounding(np.minimum(values, unit * 2**42) / unit).astype(np.int64)


class _Circuit:
    """One worker's route. Node 0 is its last place before any free stop, and the last node is its end.

    Any later run of stops that stay shrinks to its two ends, joined by one arc in either direction.
    """

    def __init__(
        self,
        sat: cp_model.CpModel,
        problem: Problem,
        worker: int,
        route: list[int],
        free: Sequence[int],
        budget: float,
        sparse: bool,
    ) -> None:
        is_free = set(free).__contains__
        self._head, kept, self._runs = _contract([int(problem.starts[worker]), *route], is_free)
        self._places = places = kept + sorted(set(free) - set(kept))
        end, order = len(places), [*range(len(kept)), len(places)]

        cost = np.full((end + 1, end + 1), np.inf)
        cost[:end, 1:] = np.column_stack([problem.cost[np.ix_(places, places[1:])], problem.homeward[worker, places]])
        np.fill_diagonal(cost, np.inf)
        staying = [node for node in order if node == end or not is_free(places[node])]
        offered = _short_arcs(cost, order, staying) if sparse else True
        for arc, run in self._runs.items():
            cost[arc] = problem.cost[run[:-1], run[1:]].sum()
        current = np.zeros(cost.shape, dtype=bool)
        current[order[:-1], order[1:]] = True
        offered = current | offered & np.isfinite(cost) & (cost <= budget)

        self.arcs: dict[Arc, cp_model.IntVar] = {(a, b): sat.new_bool_var("") for a, b in np.argwhere(offered).tolist()}
        self.costs, self.current = cost[offered], current[offered]
        self.visits = {place: sat.new_bool_var("") for place in places if is_free(place)}
        skips = [(node, node, ~self.visits[place]) for node, place in enumerate(places) if is_free(place)]
        sat.add_circuit([(end, 0, True), *skips, *((a, b, used) for (a, b), used in self.arcs.items())])
        for a, b in self._runs:
            if a < b:
                sat.add_exactly_one(self.arcs[arc] for arc in ((a, b), (b, a)) if arc in self.arcs)
        if (room := problem.stop_limit - sum(not is_free(stop) for stop in route)) < len(free):
            sat.add(cp_model.LinearExpr.sum([*self.visits.values()]) <= room)
        for used, now in zip(self.arcs.values(), self.current.tolist(), strict=True):
            sat.add_hint(used, now)
        for place, visited in self.visits.items():
            sat.add_hint(visited, place in kept)

    def route(self, solver: cp_model.CpSolver) -> list[int]:
        following = {a: b for (a, b), used in self.arcs.items() if solver.boolean_value(used)}
        route, node = self._head[1:], 0
        while (after := following[node]) != len(self._places):
            route += self._runs[node, after][1:] if (node, after) in self._runs else [self._places[after]]
            node = after
        return route


def _contract(path: list[int], is_free: Callable[[int], bool]) -> tuple[list[int], list[int], dict[Arc, list[int]]]:
    """Return the path up to its first free stop, the places that become nodes, and the run behind each joining arc."""
    (_, head), *rest = [(free, list(run)) for free, run in groupby(path, is_free)]
    kept = [head[-1]]
    runs: dict[Arc, list[int]] = {}
    for free, run in rest:
        if free or len(run) == 1:
            kept += run
        else:
            runs |= {(len(kept), len(kept) + 1): run, (len(kept) + 1, len(kept)): run[::-1]}
            kept += [run[0], run[-1]]
    return head, kept, runs


def _short_arcs(cost: np.ndarray, order: list[int], staying: list[int]) -> np.ndarray:
    """Mark the arcs between near nodes, those that pass over stops of the route `order`, and those to its end."""
    nodes, nearest = np.arange(len(cost) - 1), max(ARCS // len(cost), NEAREST)
    marked, between = np.zeros(cost.shape, dtype=bool), cost[:-1, :-1]
    marked[nodes[:, None], np.argsort(between, axis=1, kind="stable")[:, :nearest]] = True
    marked[np.argsort(between, axis=0, kind="stable")[:nearest], nodes] = True
    for a, b in [*pairwise(staying), *(pair for step in (1, 2, 3) for pair in zip(order, order[step:], strict=False))]:
        marked[a, b] = True
    marked[:, -1] |= cost[:, -1] <= np.sort(cost[:-1, -1])[:nearest].max()
    if len(staying) == 2:  # The whole route is free, so it may begin and end anywhere.
        marked[0] = marked[:, -1] = True
    return marked | marked.T
