"""A t-SNE map of logged and collected states, as in Figure 1 of SPA's paper."""

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from spa_ray.algorithms.networks import act, q_value
from spa_ray.algorithms.state import Networks, State
from spa_ray.algorithms.trainer import assign
from spa_ray.algorithms.update import Recipe, constrained_rows
from spa_ray.collection.checkpoints import Checkpoint
from spa_ray.data.scaling import Scaling

STATES = 500
"""Of each kind."""


def draw_proficiency(checkpoint: Checkpoint, scaling: Scaling, logged: np.ndarray, collected: np.ndarray) -> Figure:
    """The paper colours states by Monte Carlo returns. Those would cost steps, so these are the critic's values."""
    rng = np.random.default_rng(0)
    offline, online = (
        rows[rng.choice(len(rows), min(STATES, len(rows)), replace=False)] for rows in (logged, collected)
    )
    observations = scaling.observations_in(np.vstack([offline, online]))
    values, is_proficient = judge(checkpoint, scaling, observations, len(offline))
    points = TSNE(perplexity=min(30, len(observations) - 1), init="random", max_iter=500, random_state=0).fit_transform(
        observations
    )

    figure = Figure(figsize=(11.4, 3.7), layout="constrained")
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    low, high = np.quantile(values, [0.02, 0.98])
    parts = {"Logged states": slice(len(offline)), "Collected states": slice(len(offline), None)}
    for panel, (title, part) in zip(panels, parts.items(), strict=False):
        dots = panel.scatter(
            points[part, 0], points[part, 1], c=values[part], s=12, cmap="viridis_r", vmin=low, vmax=high
        )
        panel.set_title(title)
    figure.colorbar(dots, ax=panels[:2], label="Q(s, π(s))", shrink=0.8)
    for label, colour, part_of in (("proficient", "#1e3a8a", is_proficient), ("not yet", "#fdba74", ~is_proficient)):
        panels[2].plot(*points[part_of].T, ".", color=colour, markersize=5, label=label)
    panels[2].set_title("All of them")
    panels[2].legend(loc="upper center", bbox_to_anchor=(0.5, 0.02), ncols=2, frameon=False)
    for panel in panels:
        panel.set_axis_off()
    return figure


def judge(
    checkpoint: Checkpoint, scaling: Scaling, scaled: np.ndarray, offline_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Q1(s, π(s)) in the env's rewards, and SPA's mask."""
    settings, observations = checkpoint.settings, torch.from_numpy(scaled)
    state = State.start(
        Networks.create(observations.shape[1], scaling.action_size, **settings.network.model_dump(), seed=0)
    )
    assign(state.named_tensors(), {name: torch.tensor(array) for name, array in checkpoint.learner.items()})
    q = q_value(state.critics[0].params, observations, act(state.actor.params, observations))
    recipe = Recipe("spa", offline_rows, mask=settings.finetune.mask, correction=settings.finetune.correction)
    return q.numpy() / (settings.learner.reward_scale or 1), constrained_rows(recipe, state, observations, q).numpy()
