"""How an observation, an array or a dict of arrays, becomes one flat row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from spa_ray.errors import UserError


def is_image(shape: tuple[int, ...], dtype: Any) -> bool:
    """Tell a picture from a small matrix, such as a few joints by a few readings."""
    return len(shape) > 2 or (len(shape) == 2 and (dtype == np.uint8 or min(shape) >= 16))


class Part(NamedTuple):
    keys: tuple[str, ...]
    """The way to this array through nested dicts; empty when the observation is the array."""
    shape: tuple[int, ...]

    @property
    def name(self) -> str:
        return ".".join(self.keys) or "observation"


@dataclass(frozen=True)
class Layout:
    """The order of an observation's parts. The data, the env and the policy of a run share one."""

    parts: tuple[Part, ...]

    @classmethod
    def flat(cls, size: int) -> "Layout":
        return cls((Part((), (size,)),))

    @classmethod
    def from_json(cls, parts: list[list[list[Any]]]) -> "Layout":
        return cls(tuple(Part(tuple(keys), tuple(shape)) for keys, shape in parts))

    @classmethod
    def of_batch(cls, batch: Mapping[str, Any]) -> "Layout":
        """Lay out a dict of arrays with one row a step, by its sorted keys, as Gymnasium orders a Dict."""
        parts: list[Part] = []
        for key, value in sorted(batch.items()):
            inner = cls.of_batch(value).parts if isinstance(value, Mapping) else [Part((), np.shape(value)[1:])]
            parts += [Part((key, *keys), shape) for keys, shape in inner]
        return cls(tuple(parts))

    @property
    def size(self) -> int:
        return sum(math.prod(part.shape) for part in self.parts)

    @property
    def is_dict(self) -> bool:
        return bool(self.parts[0].keys)

    def __str__(self) -> str:
        return ", ".join(f"{'.'.join(keys)} {shape}".strip() for keys, shape in self.parts)

    @property
    def names(self) -> list[str]:
        """A name for each column of the flat row."""
        return [f"{part.name}[{i}]" for part in self.parts for i in range(math.prod(part.shape))]

    def columns(self, *keys: str) -> list[int]:
        """Return where one part lies in the flat row; nowhere, if there is no such part."""
        owners = [part.keys for part in self.parts for _ in range(math.prod(part.shape))]
        return [column for column, owner in enumerate(owners) if owner == keys]

    def flatten(self, observation: Any) -> np.ndarray:
        """Copy one observation, or a batch of them, into float32 rows."""
        columns = []
        for keys, shape in self.parts:
            value = observation
            for key in keys:
                if not isinstance(value, Mapping) or key not in value:
                    raise UserError(f"The observation lacks {'.'.join(keys)!r}. Pass a dict with {self}.")
                value = value[key]
            array = np.array(value, dtype=np.float32)
            batch = array.shape[: array.ndim - len(shape)]
            if array.shape != (*batch, *shape):
                raise UserError(f"The observation has shape {array.shape}. Pass {self}, or a batch of them.")
            columns.append(array if len(shape) == 1 else array.reshape(*batch, math.prod(shape)))
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=-1)

    def unflatten(self, rows: np.ndarray) -> Any:
        """Undo `flatten`."""
        if not self.is_dict:
            return rows.reshape(rows.shape[:-1] + self.parts[0].shape)
        observation: dict[str, Any] = {}
        for keys, shape in self.parts:
            home = reduce(lambda inner, key: inner.setdefault(key, {}), keys[:-1], observation)
            home[keys[-1]] = rows[..., self.columns(*keys)].reshape(rows.shape[:-1] + shape)
        return observation
