import json
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch

import rlrun
from harness import cli, gym
from rlrun.policy.layers import ACTIVATIONS
from rlrun.tools.export import writer

slow = pytest.mark.slow


def roughened(run, scale=0.2):
    """A policy that has barely trained gives tiny outputs, on which anything would match."""
    path = run.path / "checkpoints/best.pt"
    checkpoint = torch.load(path, weights_only=True)
    generator = torch.Generator().manual_seed(0)
    for name, weight in checkpoint["policy"]["weights"].items():
        if name.startswith("actor"):
            weight += scale * torch.randn(weight.shape, generator=generator)
    torch.save(checkpoint, path)
    return run


def exported(run):
    result = cli(f"export {run}")
    assert result.status == 0, result.err
    return onnxruntime.InferenceSession(run.path / "policy.onnx")


def metadata(session):
    return {
        key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()
    }


def at(value, path):
    for key in path:
        value = value[key]
    return value


@pytest.mark.parametrize(
    ("observations", "actions", "policy"),
    [
        ("nested", "nested", "policy=gru policy.obs_history=1 policy.action_history=2"),
        ("offset", "offset", "policy=linear"),
        ("mixed", "box", "policy=cnn policy.obs_history=1"),
        pytest.param("box", "box", "policy=gru", marks=slow),
        pytest.param("scalar", "multi", "policy.action_history=1", marks=slow),
        pytest.param("multi", "scalar", "algo=ars policy.bias=true", marks=slow),
        pytest.param("matrix64", "integers", "policy.normalize_obs=false", marks=slow),
        pytest.param("integers", "matrix64", "policy.normalize_obs=scale", marks=slow),
        pytest.param("binary", "bools", "policy.activation=elu", marks=slow),
        pytest.param("bools", "binary", "policy.activation=silu", marks=slow),
        pytest.param("stacked", "half_open", "policy.activation=relu", marks=slow),
        pytest.param("float_image", "offset", "policy=gru", marks=slow),
        *(
            pytest.param(
                "half_open", "box", f"policy.activation={name} policy.action_history=3", marks=slow
            )
            for name in ACTIVATIONS
        ),
    ],
)
def test_two_robots_in_one_batch_each_match_load_policy(train, observations, actions, policy):
    kwargs = f"+env.kwargs.observations={observations} +env.kwargs.actions={actions}"
    run = roughened(train(f"{policy} {gym('Spaces')} {kwargs} steps=64"))
    session = exported(run)
    layout = metadata(session)
    inputs = {name: part for name, part in layout["inputs"].items() if name.startswith("obs")}
    env = gymnasium.make("toy_envs:Spaces-v0", observations=observations)
    robots = [rlrun.load_policy(run) for _ in range(2)]
    state = np.zeros((2, *layout["inputs"]["state"]["shape"]), np.float32)
    for step in range(50):
        reset = np.array([step == 20, False])
        if reset[0]:
            robots[0].reset()
        seen = [env.reset(seed=2 * step + row)[0] for row in range(2)]
        feed = {
            name: np.array([at(x, part["path"]) for x in seen], part["dtype"])
            for name, part in inputs.items()
        }
        *outputs, state = session.run(None, feed | {"reset": reset, "state": state})
        expected = [robot(x) for robot, x in zip(robots, seen, strict=True)]
        for part, output in zip(layout["outputs"].values(), outputs, strict=False):
            ours = np.array([at(action, part["path"]) for action in expected])
            tolerance = 1e-3 if ours.dtype == np.float16 else 1e-5
            assert (
                np.abs(output - ours.astype(float)) <= tolerance * np.maximum(1, np.abs(ours))
            ).all()


def test_a_controller_that_is_unstable_without_its_plant_still_matches(train):
    run = roughened(train("latency.obs.lag=600ms steps=64 env=pendulum"), scale=0.3)
    session = exported(run)
    facts = metadata(session)
    assert (facts["control_period_seconds"], facts["trained_latency"]["obs"]["lag"]) == (
        0.05,
        "600ms",
    )
    assert str(Path(rlrun.__file__).parent).encode() not in (run.path / "policy.onnx").read_bytes()

    vectors = np.load(run.path / "policy.vectors.npz")
    state = np.zeros((1, *facts["inputs"]["state"]["shape"]), np.float32)
    assert vectors["reset"].sum() == 2 and vectors["action"].std() > 0.1
    for observation, reset, action in zip(
        vectors["obs"], vectors["reset"], vectors["action"], strict=True
    ):
        ours, state = session.run(
            None, {"obs": observation[None], "reset": np.array([reset]), "state": state}
        )
        np.testing.assert_allclose(ours[0], action, atol=1e-5)


@pytest.mark.parametrize("env", ["pendulum", pytest.param("cartpole", marks=slow)])
def test_an_export_that_differs_fails_and_writes_nothing(train, monkeypatch, env):
    run, real = roughened(train(f"env={env} steps=64")), writer.to_onnx

    def with_a_wrong_weight(deployed, facts):
        for name in ("actor.output.weight", "actor.output.bias"):
            deployed._weights[name] *= 1.001 if env == "pendulum" else -1
        return real(deployed, facts)

    monkeypatch.setattr(writer, "to_onnx", with_a_wrong_weight)
    result = cli(f"export {run}")
    assert result.status == 1 and "does not match" in result.err
    assert not list(run.path.glob("policy*"))
