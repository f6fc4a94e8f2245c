"""W&B and MLflow behind one interface. Each takes its address from its own variables."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from rlrun.config.keys import flatten, spell
from rlrun.runs.folder import Run

Row = Mapping[str, Any]

_PROJECT = "rlrun"


class Service(Protocol):
    """Made with the id of its earlier run for this folder, if there is one."""

    id: str
    url: str | None

    def add_rows(self, rows: Sequence[Row]) -> None: ...

    def add_clip(self, gif: Path) -> None: ...

    def finish(self, summary: Mapping[str, Any]) -> None:
        """The summary is empty if the run was killed."""


class Wandb:
    def __init__(self, run: Run, earlier_id: str | None) -> None:
        import wandb

        self._run = wandb.init(
            id=earlier_id,
            resume="allow" if earlier_id else None,
            project=os.environ.get("WANDB_PROJECT", _PROJECT),
            name=os.environ.get("WANDB_NAME", run.path.name),
            dir=os.environ.get("WANDB_DIR", run.path / "loggers"),
        )
        self._run.config.update(run.config_values, allow_val_change=True)
        self.id, self.url = self._run.id, None if self._run.offline else self._run.url

    def add_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self._run.log(_scalars(row), step=row["step"], commit=True)

    def add_clip(self, gif: Path) -> None:
        import wandb

        self._run.log({"eval/video": wandb.Video(str(gif), format="gif")})

    def finish(self, summary: Mapping[str, Any]) -> None:
        self._run.summary.update({f"summary/{key}": x for key, x in flatten(summary).items()})
        self._run.finish(exit_code=0 if summary.get("status") == "finished" else 1)


class Mlflow:
    url: str | None = None

    def __init__(self, run: Run, earlier_id: str | None) -> None:
        import mlflow

        if not {"MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"} & os.environ.keys():
            mlflow.set_experiment(_PROJECT)
        started = mlflow.start_run(earlier_id, run_name=None if earlier_id else run.path.name)
        self.id, self._client = started.info.run_id, mlflow.MlflowClient()
        values = {_mlflow_name(key): spell(x) for key, x in flatten(run.config_values).items()}
        known = started.data.params
        mlflow.log_params({key: value for key, value in values.items() if key not in known})
        # A parameter cannot change, so what a resume has changed goes into tags.
        changes = {key: value for key, value in values.items() if known.get(key, value) != value}
        mlflow.set_tags({f"resumed.{key}": value for key, value in changes.items()})

    def add_rows(self, rows: Sequence[Row]) -> None:
        from mlflow.entities import Metric

        now = round(1000 * time.time())
        metrics = [
            Metric(_mlflow_name(tag), value, now, row["step"])
            for row in rows
            for tag, value in _scalars(row).items()
        ]
        self._client.log_batch(self.id, metrics)

    def add_clip(self, gif: Path) -> None:
        self._client.log_artifact(self.id, str(gif))

    def finish(self, summary: Mapping[str, Any]) -> None:
        import mlflow

        numbers = {key: x for key, x in flatten(summary).items() if isinstance(x, int | float)}
        row = {f"summary/{key}": value for key, value in numbers.items()}
        self.add_rows([row | {"step": summary.get("steps", 0)}])
        statuses = {"finished": "FINISHED", "failed": "FAILED"}
        mlflow.end_run(statuses.get(summary.get("status", ""), "KILLED"))


SERVICES: dict[str, Callable[[Run, str | None], Service]] = {"wandb": Wandb, "mlflow": Mlflow}


def _scalars(row: Row) -> dict[str, Any]:
    return {tag: value for tag, value in row.items() if tag != "step"}


def _mlflow_name(name: str) -> str:
    """MLflow takes few characters, and nothing that a file system would read as another path."""
    parts = (re.sub(r"[^\w\-. ]|^\.*$", "_", part) for part in name.split("/"))
    return "/".join(parts)[:250]
