"""Every setting, with its type, default and meaning. `make docs` turns this file into docs/settings.md."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo

from spa_ray.plugins import name_of


def _number(value: Any) -> Any:
    """Let a count be written as 1e6, and keep `true` from passing as 1."""
    if isinstance(value, bool):
        raise ValueError("expected a number")
    if isinstance(value, str) and "e" in value.lower():
        with suppress(ValueError):
            return float(value)
    return value


def _name(value: Any) -> Any:
    """Let Python callers give a function in place of its `module:function`."""
    return name_of(value) if callable(value) else value


def _cost(value: str) -> str:
    if value not in ("l1", "l2", "maze") and ":" not in value:
        raise ValueError("expected l1, l2, maze or a `module:function`")
    return value


Count = Annotated[int, Field(ge=0), BeforeValidator(_number)]
Size = Annotated[int, Field(ge=1), BeforeValidator(_number)]
Amount = Annotated[float, Field(ge=0), BeforeValidator(_number)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
PathText = Annotated[str, Field(min_length=1), BeforeValidator(lambda v: str(v) if isinstance(v, os.PathLike) else v)]
Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True), BeforeValidator(_name)]
Names = Annotated[list[Name], Field(min_length=1), BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Cost = Annotated[Name, AfterValidator(_cost)]
Position = Annotated[list[Annotated[float, BeforeValidator(_number)]], Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


class Data(Section):
    observations: Names | None = None
    """A table's columns that make the observation, in the env's order."""
    actions: Names | None = None
    """A table's columns that make the action, in the env's order."""
    reward: Name | None = None
    """A table's column of rewards, or a `module:function` that computes them."""
    time: Name | None = None
    """A table's column of time stamps or numbers. It orders the rows, and a gap in it ends an episode."""
    episode: Name | None = None
    """A table's column that names each row's episode."""
    terminal: Name | None = None
    """A table's column that is 1 or true where the task ended."""
    max_gap: Positive | None = None
    """The longest step within an episode, in seconds or the time column's unit. Null means 1.5 × the median step."""
    time_format: str | None = None
    """How to read time stamps that are ambiguous, such as `%d/%m/%Y %H:%M`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a CSV file whose numbers are ambiguous."""
    drop_missing: bool = False
    """Drop and count rows with missing values, NaN or infinity, instead of refusing them."""
    normalised_actions: bool = False
    """The log holds actions from -1 to 1, which stand for the bounds of the action space."""
    action_bounds: tuple[list[float], list[float]] | None = None
    """`[[lowest, ...], [highest, ...]]`, where there is no env. Null means the dataset's, or the log's extremes."""
    replay_rows: Annotated[Count, Field(le=10_000)] = 20
    """Rows replayed in an env whose state can be set, to check that it agrees with the log."""


class Start(Section):
    run: PathText | None = None
    """Another run to start from, with its networks and without its pre-training. `--from` is short for it."""
    at: Literal["pretraining", "end"] = "pretraining"
    """Take that run as its pre-training left it, or as it is now, with the rows that it collected."""


class Pretrain(Section):
    method: Literal["td3bc", "iql"] = "td3bc"
    """The offline method."""
    updates: Count = 1_000_000
    """Updates on the log alone. They can grow until fine-tuning has begun."""


class Finetune(Section):
    method: Literal["spa", "td3bc", "td3", "iql"] = "spa"
    """Hold the actor to the stored action on proficient rows, on all rows, on none, or by the action's advantage."""
    env_steps: Count = 300_000
    """Steps to collect; 0 trains offline only."""
    eta: Literal["auto"] | Amount = "auto"
    """η, the weight of SPA's constraint. `auto` takes 0.1 to 3: the closer the actor keeps to the log, the higher."""
    averaging: Count = 15_000
    """The updates over which the evaluated and delivered actor is averaged; 0 takes the actor as it is."""
    mask: Literal["dual", "offline", "best", "random"] = "dual"
    """SPA's reference policy: one for each kind of row, or one for all; or a random mask at the same rate."""
    correction: Literal["value", "none", "random"] = "value"
    """What unmarks proficient rows: V, by Eq. 5; nothing; or chance, at the same rate."""
    updates_per_step: Size = 1
    """Updates for each step collected."""
    value_updates: Count = 1000
    """Updates that fit V to the pre-trained critic before SPA begins, or IQL after TD3+BC."""
    actor_loss: Name | None = None
    """A `module:function` to minimise in place of Eq. 6 while fine-tuning."""
    actor_loss_args: dict[str, Any] = {}
    """Keyword arguments for that function."""


class Forbidden(Section):
    """A ball or a box of positions. Null leaves a side of the box open."""

    centre: Position | None = None
    radius: Amount | None = None
    low: list[float | None] | None = None
    high: list[float | None] | None = None

    @model_validator(mode="after")
    def _has_a_shape(self) -> Self:
        if {name for name, value in self if value is not None} not in ({"centre", "radius"}, {"low", "high"}):
            raise ValueError("give each region a centre and a radius, or else low and high")
        if any(None not in (a, b) and a > b for a, b in zip(self.low or [], self.high or [], strict=False)):  # type: ignore[operator]
            raise ValueError("low must not lie above high")
        return self


class Sensitive(Section):
    """A ball in which a start costs alpha / (its cost to the centre + epsilon) more."""

    centre: Position
    radius: Amount
    alpha: Amount = 1.0
    epsilon: Positive = 0.1


class Collect(Section):
    strategy: Literal["reset", "random", "greedy", "knapsack", "joint"] | None = None
    """How starts are chosen. Null means `joint` with a budget and `reset` without."""
    budget: Amount | None = None
    """The most that travel and steps may cost, all workers together."""
    cost: Cost = "l2"
    """What travel between two positions costs: `l1`, `l2`, `maze`, or a `module:function` of the two."""
    coordinates: Annotated[list[Count], Field(min_length=1)] | None = None
    """The observation's columns that make a position. Null means the env's choice, x and y in a maze, or else all."""
    step_cost: Amount = 0.0
    """The cost of each step collected."""
    home: Position | None = None
    """The position at which workers begin. Null means one of the env's own starts."""
    sensitive: list[Sensitive] = []
    """Regions in which a start costs more, as `[{centre: [0, 0], radius: 1, alpha: 1, epsilon: 0.1}]`."""
    forbidden: list[Forbidden] = []
    """Regions in which nothing starts, as `[{centre: [0, 0], radius: 1}, {low: [2, null], high: [3, null]}]`."""
    starts: Annotated[PathText, BeforeValidator(_name)] | None = None
    """Candidates of your own: an `.npz` or `.npy` file, or a `module:function`. `--candidates` is short for it."""
    uncertainty: Literal["gaps", "neighbours", "contrastive"] = "gaps"
    """The estimator that scores candidate starts."""
    candidates: Annotated[Size, Field(le=5000)] = 256
    """Candidates drawn each round, before near-duplicates are thinned."""
    rollout_steps: Size = 100
    """Steps from each planned start. Under `reset`, episodes run whole."""
    round_steps: Size = 1000
    """Steps that a round aims to collect, all workers together."""
    noise: Amount = 0.2
    """The standard deviation of the exploration noise, on actions scaled to ±1."""
    noise_hold: Size = 1
    """Steps for which one draw of the noise is held."""
    explore_rate: Share = 0.0
    """The share of the noise's draws that are the most uncertain of `explore_actions` draws."""
    explore_actions: Annotated[Size, Field(le=1000)] = 8
    """The actions around the policy's that are compared."""
    known_steps: Size | None = None
    """End a rollout that has left known territory once it is back for this many steps. Null lets it run on."""
    retry: bool = True
    """Send a job again when its worker dies. With false, or with `max_env_steps`, it is charged instead."""


class Evaluation(Section):
    every: Size = 5000
    """Steps of fine-tuning between evaluations."""
    episodes: Size = 10
    """Episodes in one evaluation."""
    charge: bool = False
    """Bill evaluation steps to the budget, at `collect.step_cost`."""


class Network(Section):
    hidden: Annotated[list[Size], Field(min_length=1)] = [256, 256]
    """The widths of the hidden layers, in every network."""
    critics: Size = 2
    """Q networks; the target takes the least of them."""
    layer_norm: bool = True
    """LayerNorm in the critics and V."""


class Replay(Section):
    batch_size: Annotated[Size, Field(ge=2)] = 256
    """Rows in one update."""
    offline_share: Share = 0.125
    """The share of a batch that comes from the log while fine-tuning."""
    n_step: Annotated[Size, Field(le=1000)] = 3
    """Rewards summed before a target bootstraps. Sparse rewards want 5 to 10."""


class Learner(Section):
    gamma: Share = 0.99
    """The discount."""
    alpha: Positive = 2.5
    """α of Eq. 1: the weight of Q against the constraint."""
    learning_rate: Positive = 3e-4
    """Adam's step size, for every network."""
    tau: Share = 0.005
    """How far the target networks follow at each actor update."""
    target_noise: Amount = 0.2
    """The standard deviation of the noise on the target's action."""
    target_noise_clip: Amount = 0.5
    """The bound on that noise."""
    policy_delay: Size = 2
    """Critic updates for each actor update, except under IQL."""
    expectile: Annotated[Positive, Field(lt=1)] = 0.7
    """IQL's τ. At 0.5, V is the mean value of the logged actions; toward 1, that of the best."""
    beta: Amount = 3.0
    """IQL's β. At 0 the actor imitates all logged actions alike; higher prefers the better ones."""
    reward_scale: Positive | None = None
    """Multiplies rewards for the critics only. Null brings the log's largest to between 0.1 and 10."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of the products that feed hidden layers. `auto` takes bfloat16 on a device that has it natively."""
    compile: Literal["auto"] | bool = "auto"
    """`auto` compiles the update if there is a C++ compiler. False runs the same function as it is, for debugging."""
    threads: Literal["auto"] | Size = "auto"
    """CPU threads for the update. `auto` takes 2 in a single run with four spare CPUs, or if the learner asks for 2."""


class Checkpoint(Section):
    every_seconds: Amount = 60.0
    """The time between checkpoints; 0 writes one after every round."""


class Resources(Section):
    workers: Annotated[Count, Field(le=1024)] = 2
    """Remote workers, each with one env. With 0, collection and planning run in the run's own process."""
    gpus: Literal["auto"] | Share = "auto"
    """The learner's share of a GPU. `auto` takes one if the cluster has one."""
    for_learner: dict[str, Amount] = {}
    """Ray resources that the learner asks for, such as `{on_demand: 1}` or `{CPU: 2}`."""
    for_workers: dict[str, Amount] = {}
    """Ray resources that each worker asks for. By default, a CPU if one is free for each."""
    for_planner: dict[str, Amount] = {}
    """Ray resources that the planner asks for."""
    wait_seconds: Amount = 900.0
    """How long to wait for a cluster to make room or add nodes, before the run stops."""
    address: str | None = None
    """The Ray cluster to join. Null means `RAY_ADDRESS` or, without it, a private Ray on this machine."""
    env_timeout: Positive = 120.0
    """Seconds after which one step, reset or build of the env counts as a hang."""
    env_rebuilds: Count = 3
    """How often in a row a worker rebuilds an env that fails, before the run stops."""


class Settings(Section):
    dataset: PathText | Annotated[list[PathText], Field(min_length=1)] | None = None
    """A Minari id or folder; an `.npz`, `.hdf5`, `.csv` or `.parquet` file; or a list of them. Also `s3://`."""
    env: Name | None = None
    """A Gymnasium id, `module:Id`, or a `module:function` that builds the env. Null means the dataset's env."""
    env_kwargs: dict[str, Any] = {}
    """Keyword arguments for the env."""
    episode_steps: Size | None = None
    """The longest episode. Null means the env's own limit, or 10,000 if it has none of 100,000 or less."""
    max_env_steps: Count | None = None
    """A cap on every step of the env, evaluation included."""
    seed: Count = 0
    """Fixes the result, for one number of workers on one kind of CPU."""
    out: PathText = "runs/spa"
    """The run folder, or an `s3://` address that it is mirrored to."""
    data: Data = Field(default_factory=Data)
    start: Start = Field(default_factory=Start)
    pretrain: Pretrain = Field(default_factory=Pretrain)
    finetune: Finetune = Field(default_factory=Finetune)
    collect: Collect = Field(default_factory=Collect)
    evaluation: Evaluation = Field(default_factory=Evaluation)
    network: Network = Field(default_factory=Network)
    replay: Replay = Field(default_factory=Replay)
    learner: Learner = Field(default_factory=Learner)
    checkpoint: Checkpoint = Field(default_factory=Checkpoint)
    resources: Resources = Field(default_factory=Resources)


def _fields(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from _fields(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


FIELDS = dict(_fields(Settings))
"""Each setting by its dotted name."""
SECTIONS = {name.partition(".")[0] for name in FIELDS if "." in name}
MAPPINGS = {name for name, field in FIELDS.items() if field.default == {}}
