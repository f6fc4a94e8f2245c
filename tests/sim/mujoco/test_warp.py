"""Warp's engine against `mujoco.batch`. Without a GPU, its CPU build runs the same code."""

import pytest
import torch

from harness import TINY, Driver, cli, logged, weights_of
from robots import robot

pytest.importorskip("mujoco_warp")

DEVICES = [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)]
ALL_DRAWS = " ".join(
    f"+randomize.each.{name}=0.7..1.3"
    for name in ("mass", "damping", "armature", "friction_loss", "kp", "kv", "motor_strength")
)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("task", "steps"),
    [
        ("env=quadruped env.push_interval=0.1", 15),
        (robot("Arm", f"{ALL_DRAWS} +randomize.each.com=0.02 latency.action.lag=0..30ms"), 15),
        (robot("Seeing", "+randomize.ball.friction=0.5..1"), 45),
        (robot("Exploding"), 8),
        (robot("Undefined"), 8),
    ],
)
def test_both_engines_give_the_same_episodes(task, steps, device):
    def play(engine):
        with Driver(f"{task} env.physics={engine}", size=4, device=device) as driver:
            width = driver.env.spec.actions.leaves[0].size
            actions = torch.randn(steps, 4, width, generator=torch.Generator().manual_seed(0))
            return [driver.reset(), *map(driver.step, 0.1 * actions.to(device))]

    torch.testing.assert_close(play("warp"), play("batch"), rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_it_trains_compiled_and_resumes_on_either_engine(device, train):
    overrides = f"env=quadruped env.physics=warp device={device} compile=true schedule=constant"
    run = train(f"{overrides} steps=128")
    before = weights_of(run)
    resumed = cli(f"resume {run} steps=256")
    assert resumed.status == 0 and run.config.compile and len(logged(run, "loss/symmetry")) == 4
    assert ("Warp does not repeat" in resumed.out + resumed.err) == (device == "cuda")
    assert not before["mean"].equal(weights_of(run)["mean"])
    if device == "cpu":
        whole = train(f"{overrides} steps=256")
        torch.testing.assert_close(weights_of(run), weights_of(whole), rtol=0, atol=0)
    moved = cli(f"resume {run} steps=320 env.physics=batch compile=false")
    assert moved.status == 0 and "batch in place of warp" in moved.out + moved.err


@pytest.mark.parametrize("device", DEVICES)
def test_a_contact_overflow_saves_the_run_and_names_the_key_that_mends_it(device):
    overrides = f"env=quadruped env.physics=warp device={device} env.max_contacts=1"
    result = cli(f"train {TINY['ppo']} {overrides} hydra.run.dir=run")
    assert result.status == 1 and "env.max_contacts=2" in result.err
    assert cli("resume run env.max_contacts=auto").status == 0
