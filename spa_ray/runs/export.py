"""`spa-ray export`: a policy as an ONNX file, checked against the policy itself."""

import json
import math
import os
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from spa_ray.errors import UserError
from spa_ray.files import make_folder, write_atomically
from spa_ray.policy import Policy, load_policy
from spa_ray.storage import lasting

TOLERANCE = 1e-4
"""Of an action's range."""
OPSET, IR_VERSION = 13, 7
"""Old enough for the runtimes on embedded controllers."""


@dataclass(frozen=True)
class Export:
    path: Path
    policy: Policy
    error: float
    """The largest difference from the policy that the check found, as a share of an action's range."""

    def __str__(self) -> str:
        policy, action_shape = self.policy, self.policy.scaling.action_bounds.shape[1:]

        def line(label: str, name: str, shape: tuple[int, ...], columns: tuple[str, ...]) -> str:
            text = f"{label:<12} {name}, float32 [{', '.join(map(str, ('batch', *shape)))}]"
            return f"{text}: {', '.join(columns)}" if columns else text

        names = () if policy.layout.is_dict else policy.observation_names
        lines = [line("Input", part.name, part.shape, names) for part in policy.layout.parts]
        lines += [line("Output", "action", action_shape, policy.action_names)]
        return "\n".join(
            [f"{'Wrote':<12} {self.path}", *lines, f"{'Checked':<12} within {self.error:.1e} of the action range"]
        )


def export(run: Any, file: str | os.PathLike[str]) -> Export:
    """Write a run's policy to `file`. Observations go in, and actions come out, in the env's own units."""
    policy, path = load_policy(getattr(run, "path", run)), lasting(Path(file).expanduser())
    if path.suffix.lower() != ".onnx":
        raise UserError(f"Cannot export to {path}. Name a file that ends in .onnx.")
    model = to_onnx(policy).SerializeToString()
    if not (error := largest_error(model, policy)) <= TOLERANCE:
        raise UserError(
            f"The ONNX model is off by {error:.1e} of the action range, so it was not written. Use load_policy."
        )
    make_folder(path.parent)
    write_atomically(path, model)
    return Export(path, policy, error)


def to_onnx(policy: Policy) -> onnx.ModelProto:
    """Spell out `Policy.__call__`, operation by operation."""
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def apply(operator: str, *operands: str | np.ndarray, output: str | None = None, **attributes: Any) -> str:
        def named(operand: str | np.ndarray) -> str:
            if isinstance(operand, str):
                return operand
            values = operand if operand.dtype == np.int64 else operand.astype(np.float32)
            constants.append(numpy_helper.from_array(values, f"/constant{len(constants)}"))
            return constants[-1].name

        output = output or f"/{operator}{len(nodes)}"
        nodes.append(helper.make_node(operator, list(map(named, operands)), [output], **attributes))
        return output

    scaling, parts = policy.scaling, policy.layout.parts
    low, high = scaling.action_bounds.reshape(2, -1)
    x = apply("Concat", *(apply("Reshape", p.name, np.array([-1, math.prod(p.shape)])) for p in parts), axis=1)
    x = apply("Div", apply("Sub", x, scaling.observation_mean), scaling.observation_spread)
    for i, (weight, bias) in enumerate(policy.layers, start=1):
        x = apply("Relu" if i < len(policy.layers) else "Tanh", apply("Gemm", x, weight, bias))
    x = apply("Add", apply("Mul", x, (high - low) / 2), (high + low) / 2)
    action_shape = scaling.action_bounds.shape[1:]
    apply("Reshape", apply("Min", apply("Max", x, low), high), np.array([-1, *action_shape]), output="action")

    inputs = [helper.make_tensor_value_info(p.name, TensorProto.FLOAT, ["batch", *p.shape]) for p in parts]
    action = helper.make_tensor_value_info("action", TensorProto.FLOAT, ["batch", *action_shape])
    model = helper.make_model(
        helper.make_graph(nodes, "policy", inputs, [action], constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="spa-ray",
        producer_version=version("spa-ray"),
    )
    facts = {
        "observation_names": policy.observation_names or policy.layout.names,
        "action_names": policy.action_names or [f"action[{i}]" for i in range(len(low))],
        "action_bounds": [low.tolist(), high.tolist()],
    }
    helper.set_model_props(model, {name: json.dumps(value, ensure_ascii=False) for name, value in facts.items()})
    return model


def largest_error(model: bytes, policy: Policy) -> float:
    """Compare on one observation and on many, out to three times the spread of the log."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    scaling, layout, rng = policy.scaling, policy.layout, np.random.default_rng(0)
    span, errors = np.diff(scaling.action_bounds, axis=0), []
    for count in (1, 1000):
        draws = rng.uniform(-3, 3, (count, layout.size)).astype(np.float32)
        rows = scaling.observation_mean + scaling.observation_spread * draws
        inputs = {p.name: rows[:, layout.columns(*p.keys)].reshape(count, *p.shape) for p in layout.parts}
        errors.append(np.max(np.abs(session.run(None, inputs)[0] - policy.act(rows)) / np.where(span > 0, span, 1)))
    return float(np.max(errors))
