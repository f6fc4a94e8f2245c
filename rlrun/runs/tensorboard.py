"""Writes TensorBoard's event file directly: no background thread to lose data or errors in."""

import io
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2
from tensorboard.summary.writer.record_writer import RecordWriter

from rlrun.config.keys import flatten, spell

PREFIX = "events.out.tfevents."


class EventFile:
    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{PREFIX}{time.time_ns() // 1000}.rlrun"
        self._file = self.path.open("wb")
        self._records = RecordWriter(self._file)
        self.write(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add_hyperparameters(self, config: Mapping[str, Any], trial: str) -> None:
        """With no experiment declared, TensorBoard takes its columns from all the runs it sees."""
        values = {
            key: value if isinstance(value, int | float) else spell(value)
            for key, value in flatten(config).items()
        }
        trial = trial.encode(errors="replace").decode()  # a path need not be text
        self.write(Event(wall_time=time.time(), summary=summary_v2.hparams_pb(values, trial)))

    def add_scalars(self, step: int, scalars: Mapping[str, float], wall_time: float) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self.write(Event(wall_time=wall_time, step=step, summary=Summary(value=values)))

    def add_animation(self, step: int, tag: str, gif: bytes) -> None:
        """An animated GIF plays as an image summary, which needs no video library."""
        width, height = Image.open(io.BytesIO(gif)).size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=gif)
        summary = Summary(value=[Summary.Value(tag=tag, image=image)])
        self.write(Event(wall_time=time.time(), step=step, summary=summary))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def write(self, event: Event) -> None:
        self._records.write(event.SerializeToString())


def scalar_events(files: Iterable[Path]) -> dict[int, Event]:
    """The scalars in these files by their step, as far as each file is sound."""
    return {
        event.step: event
        for file in files
        for event in LegacyEventFileLoader(str(file)).Load()
        if any(value.HasField("simple_value") for value in event.summary.value)
    }
