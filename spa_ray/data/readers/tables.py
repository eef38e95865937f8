"""Reading a table whose columns the settings name: a CSV or Parquet file, or a data frame."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from spa_ray.data.episodes import pair
from spa_ray.data.origin import Origin
from spa_ray.data.readers.sheets import Sheet, open_sheet
from spa_ray.data.readers.times import Timeline, read_timeline
from spa_ray.data.transitions import Transitions
from spa_ray.errors import UserError
from spa_ray.plugins import describe, load_function
from spa_ray.settings.schema import Data


def read_table(source: Path | Any, name: str, options: Data) -> Transitions:
    """A row holds an observation, the action taken on it and that action's reward. The next row holds what followed."""
    try:
        return _transitions(open_sheet(source, name, options), options)
    except (OSError, pa.ArrowException) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"Cannot read {name} as a table ({cause}). Correct it, or export it again.") from error


def _transitions(sheet: Sheet, options: Data) -> Transitions:
    if not (options.observations and options.actions and options.reward and (options.time or options.episode)):
        raise UserError(
            f"{sheet.name} is a table, with the columns {sheet.header}. Say which are data.observations, "
            "data.actions and data.reward, and name data.time or data.episode."
        )
    function = None if sheet.has(options.reward) or ":" not in options.reward else options.reward
    reward = function and load_function(function, "data.reward")
    timeline = read_timeline(sheet, options)
    (observation_names, observations), (action_names, actions) = (
        _matrix(sheet, names, timeline.order) for names in (options.observations, options.actions)
    )
    flags = sheet.numbers(options.terminal)[timeline.order] if options.terminal else np.zeros(len(actions))
    if len(odd := np.flatnonzero((flags != 0) & (flags != 1) & ~np.isnan(flags))):
        raise sheet.refuse(str(options.terminal), timeline.order[odd[0]], "A terminal must be 0, 1, true or false.")
    terminals = flags == 1
    rewards = _computed(reward, sheet, timeline, terminals) if reward else sheet.numbers(options.reward)[timeline.order]
    columns = {
        "observations": observations,
        "actions": actions,
        "rewards": np.where(np.isnan(flags), np.nan, rewards).astype(np.float32),
        "terminals": terminals,
        "numbers": sheet.lines[timeline.order],
    }
    # Only a column of episodes is sure to show every end. With gaps alone, jumps are still worth a look.
    if options.episode:
        columns["episode_ids"] = np.cumsum(timeline.ends) - timeline.ends
    else:
        columns["timeouts"] = timeline.ends
    origin = Origin(
        name=sheet.name,
        observation_names=observation_names,
        action_names=action_names,
        places=(sheet.place,),
        dropped=sheet.dropped,
    )
    return pair(columns, origin)


def _matrix(sheet: Sheet, names: list[str], order: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the names and values of some columns. A column of lists counts as several."""
    blocks = [sheet.numbers(name)[order].astype(np.float32) for name in names]
    spelled = (
        name if block.ndim == 1 else f"{name}[{i}]"
        for name, block in zip(names, blocks, strict=True)
        for i in range(block[0].size)
    )
    return tuple(spelled), np.column_stack(blocks)


class _Rows:
    """Some rows of a sheet, as a reward function sees them: a column of numbers for each name."""

    def __init__(self, sheet: Sheet, rows: np.ndarray) -> None:
        self._sheet, self._rows = sheet, rows

    def __getitem__(self, name: str) -> np.ndarray:
        return self._sheet.numbers(name)[self._rows]


def _computed(function: Callable[..., Any], sheet: Sheet, timeline: Timeline, terminals: np.ndarray) -> np.ndarray:
    """An episode's last row has no row after it, and stands in for that itself."""
    order = timeline.order
    following = order[np.arange(len(order)) + ~(timeline.ends | terminals)]
    advice = "It gets two dicts of whole columns, this row's and the next's, and returns an array with a reward a row."
    try:
        rewards = np.asarray(function(_Rows(sheet, order), _Rows(sheet, following)), dtype=np.float64)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The function of data.reward failed: {describe(error)}. {advice}") from error
    if rewards.shape != order.shape:
        raise UserError(f"The function of data.reward gave shape {rewards.shape} for {len(order):,} rows. {advice}")
    return rewards
