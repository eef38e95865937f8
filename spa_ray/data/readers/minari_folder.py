"""Reading a Minari dataset."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import minari
import numpy as np
from minari import EpisodeData

from spa_ray.data.transitions import Origin, Transitions
from spa_ray.envs.scores import References
from spa_ray.envs.spaces import action_bounds, layout_of
from spa_ray.errors import UserError


def read_minari(folder: Path, name: str, states: bool) -> Transitions:
    """Read the dataset whose metadata.json lies in `folder`."""
    try:
        dataset = minari.MinariDataset(folder)
        origin = _origin(dataset, name)
        episodes = (_rows(episode, origin, states) for episode in dataset.iterate_episodes() if len(episode))
        return _gather(episodes, dataset.total_steps, origin)
    except UserError:
        raise
    except (OSError, KeyError, ValueError) as error:
        raise UserError(f"Cannot read the Minari dataset {name} ({error}). Download or copy it again.") from error


def _gather(episodes: Iterator[Transitions], most_rows: int, origin: Origin) -> Transitions:
    """Join episodes as they are read, so that the data is in memory only once."""
    columns: dict[str, np.ndarray] = {}
    end = 0
    for episode in episodes:
        arrays = episode.arrays()
        columns = columns or {name: np.empty_like(a, shape=(most_rows, *a.shape[1:])) for name, a in arrays.items()}
        if episode.states is None:
            columns.pop("states", None)
        for name, column in columns.items():
            column[end : end + len(episode)] = arrays[name]
        end += len(episode)
    if not end:
        raise UserError(f"{origin.name} holds no steps. Give a dataset with at least one episode.")
    return Transitions(**columns, origin=origin).take(slice(end))


def _origin(dataset: minari.MinariDataset, name: str) -> Origin:
    metadata = dataset.storage.metadata
    low, high = metadata.get("ref_min_score"), metadata.get("ref_max_score")
    return Origin(
        name=name,
        env_spec=dataset._eval_env_spec or dataset.env_spec,  # Minari has no public name for the first.
        layout=layout_of(dataset.observation_space, name),
        action_bounds=action_bounds(dataset.action_space, name),
        references=References(low, high, "the dataset") if low is not None and high not in (None, low) else None,
    )


def _rows(episode: EpisodeData, origin: Origin, states: bool) -> Transitions:
    assert origin.layout is not None
    observations, steps = origin.layout.flatten(episode.observations), len(episode)
    terminals = np.array(episode.terminations, dtype=bool).reshape(steps)
    if len(observations) == steps:
        warnings.warn(
            f"Episode {episode.id} of {origin.name} lacks its last observation, so its last row is dropped.",
            stacklevel=1,
        )
        steps -= 1
    elif len(observations) != steps + 1:
        raise UserError(
            f"Episode {episode.id} of {origin.name} has {len(observations)} observations for {steps} steps. "
            "It needs one more observation than steps."
        )
    timeouts = np.array(episode.truncations, dtype=bool).reshape(-1)[:steps]
    timeouts[-1:] = True
    infos = episode.infos or {}
    # Infos line up with observations only if the one from `reset` is among them.
    has_states = states and all(len(infos.get(key, ())) == len(observations) for key in ("qpos", "qvel"))
    return Transitions(
        observations=observations[:steps],
        actions=np.asarray(episode.actions, dtype=np.float32).reshape(len(episode), -1)[:steps],
        rewards=np.asarray(episode.rewards, dtype=np.float32).reshape(-1)[:steps],
        next_observations=observations[1:],
        terminals=terminals[:steps],
        timeouts=timeouts & ~terminals[:steps],
        states=np.column_stack([infos["qpos"], infos["qvel"]])[:steps] if has_states else None,
        origin=origin,
    )
