"""Metrics as TensorBoard's events. They are made from `metrics.jsonl`, so a resumed run shows one curve."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def events(entries: Iterable[dict[str, Any]]) -> bytes:
    """Return the records of an event file, with updates as the step."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    with tempfile.TemporaryDirectory() as folder:
        writer = RecordWriter(str(path := Path(folder) / "events"))
        for entry in entries:
            numbers = {name: value for name, value in entry.items() if isinstance(value, int | float)}
            values = [{"tag": f"spa/{name}", "simple_value": v} for name, v in numbers.items() if name != "time"]
            writer.write(
                Event(wall_time=entry["time"], step=entry["updates"], summary={"value": values}).SerializeToString()
            )
        writer.close()
        return path.read_bytes()
