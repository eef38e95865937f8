"""How well each estimator tells a region that was cut out of a log from the rest. docs/planning.md has the method."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.stats import mannwhitneyu, rankdata

import spa_ray
from benchmarks.logs import LOGS, log
from benchmarks.timing import print_table

METHODS = ("gaps", "neighbours", "contrastive")
SHARE, PROBES = 0.1, 1000
DATASETS = {
    # The log, the two columns of a place, and those of the velocity.
    "PointMaze large": ("large-whole", [0, 1], [6, 7]),
    "PointMaze medium": ("medium-whole", [0, 1], [6, 7]),
    "Hopper": ("local/hopper-medium-v0", [0, 1], [5]),
    "Hopper, by height and foot angle": ("local/hopper-medium-v0", [0, 4], [5, 6]),
    "Walker2d": ("local/walker2d-medium-v0", [0, 1], [8]),
    "AntMaze v4": ("ant-whole", [0, 1], [17, 18]),
    "AntMaze v5": ("ant-v5-whole", [0, 1], [17, 18]),
}


def cuts(places: np.ndarray, velocities: np.ndarray) -> dict[str, np.ndarray]:
    """Mark the rows of each region."""
    depths = {
        "corner": rankdata(places, axis=0).min(axis=1),
        "middle": -np.linalg.norm((places - places.mean(axis=0)) / places.std(axis=0), axis=1),
        "band of speeds": -abs(rankdata(np.linalg.norm(velocities, axis=1)) - len(places) / 2),
    }
    return {name: depth > np.quantile(depth, 1 - SHARE) for name, depth in depths.items()}


def rows() -> Iterator[list[str]]:
    rng = np.random.default_rng(1)
    for name, (source, place, velocity) in DATASETS.items():
        data = spa_ray.load_dataset(log(source) if source in LOGS else source, states=False)
        observations, is_held_out = data.observations, data.episodes % 5 == 3
        regions = cuts(observations[:, place], observations[:, velocity])
        cells = []
        for method in METHODS:
            areas = []
            for is_cut in regions.values():
                estimator = spa_ray.fit_uncertainty(data.take(~is_cut & ~is_held_out), method)
                missing, known = (rng.choice(observations[is_held_out & side], PROBES) for side in (is_cut, ~is_cut))
                areas.append(mannwhitneyu(estimator(missing), estimator(known)).statistic / PROBES**2)
            cells.append(", ".join(f"{area:.3f}" for area in areas))
        yield [name, str(observations.shape[1]), *cells]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_table(["Log", "Columns", *(f"`{method}`" for method in METHODS)], rows())
