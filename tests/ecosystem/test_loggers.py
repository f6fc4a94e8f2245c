"""W&B offline and MLflow on the disk: `make test-ecosystem`."""

import json
from pathlib import Path

import pytest

from harness import TINY, assert_same_run, cli, logged
from interruptions import train_with_a_stop

mlflow = pytest.importorskip("mlflow")
wandb = pytest.importorskip("wandb")


@pytest.fixture(autouse=True)
def offline(own_folder, monkeypatch):
    settings = {
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": f"sqlite:///{Path('store.db').absolute()}",
    }
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        settings[name] = str(Path("home").absolute())
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


def wandb_records(run):
    """The records in the run's offline files, which `wandb sync` would upload."""
    from wandb.proto.wandb_internal_pb2 import Record

    for file in sorted(run.path.glob("loggers/wandb/offline-run-*/*.wandb")):
        # LevelDB's log: blocks of 32 kB, in which each piece has a header of 7 bytes.
        data, place, pending = file.read_bytes(), 7, b""
        while place + 7 <= len(data):
            if (left := -place % 2**15) < 7:
                place += left
            size, kind = int.from_bytes(data[place + 4 : place + 6], "little"), data[place + 6]
            pending, place = pending + data[place + 7 : place + 7 + size], place + 7 + size
            if kind in (1, 4):
                yield Record.FromString(pending)
                pending = b""


def test_both_get_the_run_once_across_a_resume(train):
    settings = "env=cartpole eval.video=true"
    run = train_with_a_stop(f"{settings} loggers=[wandb,mlflow]", after=2)
    assert "failed" not in cli(f"resume {run}").out
    assert_same_run(run, train(settings))
    assert "failed" not in cli(f"resume {run} steps=384").out
    losses = dict(zip(logged(run, "step"), logged(run, "loss/value"), strict=True))

    client = mlflow.MlflowClient()
    (tracked,) = client.search_runs([client.get_experiment_by_name("rlrun").experiment_id])
    history = client.get_metric_history(tracked.info.run_id, "loss/value")
    assert sorted((each.step, each.value) for each in history) == list(losses.items())
    assert (tracked.data.params["algo.num_envs"], tracked.info.status) == ("4", "FINISHED")
    assert tracked.data.tags["resumed.steps"] == "384"
    assert [each.path for each in client.list_artifacts(tracked.info.run_id)] == ["eval.gif"]

    records = list(wandb_records(run))
    assert len({each.run.run_id for each in records if each.HasField("run")}) == 1
    rows = [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in history}
        for history in (each.history.item for each in records if each.HasField("history"))
    ]
    sent = [(row["_step"], row["loss/value"]) for row in rows if "loss/value" in row]
    assert sent == list(losses.items())
    assert any(item.key == "algo" for each in records for item in each.config.update)
    assert list(run.path.glob("loggers/wandb/*/files/media/videos/**/*.gif"))


def test_a_logger_that_fails_stops_nothing_and_catches_up_later(monkeypatch):
    with monkeypatch.context() as broken:
        broken.setenv("MLFLOW_TRACKING_URI", "nonsense://")
        result = cli(f"train {TINY['ppo']} loggers=[mlflow] hydra.run.dir=run")
    assert result.status == 0 and "The mlflow logger failed" in result.out
    assert cli("resume run").status == 0
    client, record = mlflow.MlflowClient(), json.loads(Path("run/loggers/mlflow.json").read_text())
    assert len(client.get_metric_history(record["id"], "loss/value")) == 5
