import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
import torch

import rlrun
from harness import TINY, Driver, assert_same_run, finish, gym, start, wait_until
from rlrun.errors import RunError
from toy_envs import SPACES, Counter

USABLE = [name for name in SPACES if name != "text"]
ACTIONS = USABLE[: USABLE.index("image")]


def workers_of(process):
    return [
        child
        for child in process.children(recursive=True)
        if "gym.worker" in "".join(child.cmdline())
    ]


@pytest.mark.parametrize("algo", ["algo=ppo", "algo=ars policy=mlp policy.hidden=[4] steps=50"])
@pytest.mark.parametrize(("index", "observations"), list(enumerate(USABLE)))
def test_every_space_trains_and_its_policy_returns_members(train, algo, index, observations):
    kwargs = {"observations": observations, "actions": ACTIONS[(index + 3) % len(ACTIONS)]}
    options = " ".join(f"+env.kwargs.{key}={value}" for key, value in kwargs.items())
    run = train(f"steps=64 {algo} {gym('Spaces')} {options} policy.obs_history=1")
    env, policy = gymnasium.make("toy_envs:Spaces-v0", **kwargs), rlrun.load_policy(run)
    for seed in range(3):
        assert policy(env.reset(seed=seed)[0]) in env.action_space


@pytest.mark.parametrize("name", ACTIONS)
def test_observations_are_flattened_as_gymnasium_flattens_them(name):
    with Driver(f"{gym('Spaces')} +env.kwargs.observations={name}", size=1) as driver:
        vector = driver.reset()["vector"][0]
        twin = gymnasium.make("toy_envs:Spaces-v0", observations=name)
        observation, _ = twin.reset(seed=driver.env.exchange.episode_seed(0))
    np.testing.assert_allclose(
        vector, gymnasium.spaces.flatten(SPACES[name], observation), rtol=1e-6
    )


def test_the_final_observation_survives_an_env_that_reuses_its_array():
    with Driver(f"{gym('Counter')} +env.kwargs.length=2", size=1) as driver:
        drawn = driver.reset()["vector"][0, 1]
        driver.step()
        step = driver.step(0.5)
    assert step.final_obs["vector"][0].tolist() == [2, drawn]
    assert step.obs["vector"][0, 0] == 0 and step.obs["vector"][0, 1] != drawn
    assert (step.reward.item(), step.terminated.item()) == (0.5 * drawn, True)


def test_neighbouring_seeds_share_no_episode():
    draws = []
    for seed in (0, 1):
        with Driver(f"{gym('Counter')} +env.kwargs.length=1", size=16, seed=seed) as driver:
            draws += [driver.reset()["vector"], driver.step().obs["vector"]]
    assert len(torch.cat(draws)[:, 1].unique()) == 64


def test_wrappers_apply_in_order():
    limit = "{target:gymnasium.wrappers:TimeLimit,kwargs:{max_episode_steps:2}}".replace(
        "gymnasium.wrappers:", "gymnasium.wrappers."
    )
    with Driver(
        f"{gym('Counter')} env.wrappers=[{limit},gymnasium.wrappers:TimeAwareObservation]", 1
    ) as driver:
        assert (driver.env.spec.max_steps, driver.reset()["vector"].shape) == (2, (1, 3))


@pytest.mark.parametrize("algo", ["ppo", "ars"])
def test_results_do_not_depend_on_the_number_of_workers(train, algo):
    nested = "+env.kwargs.observations=nested +env.kwargs.actions=nested"
    assert_same_run(
        *(train(f"algo={algo} {gym('Spaces', workers)} {nested} steps=128") for workers in (0, 3))
    )
    assert not workers_of(psutil.Process())


def test_workers_find_a_module_in_the_current_folder(train):
    Path("in_this_folder.py").write_text(
        "import gymnasium, toy_envs\n"
        "class Mine(toy_envs.Counter): pass\n"
        "gymnasium.register('Mine-v0', 'in_this_folder:Mine', max_episode_steps=3)\n"
    )
    assert (
        train("env=gym env.id=in_this_folder:Mine-v0 env.workers=2 steps=1").summary["length_mean"]
        == 3
    )


def test_workers_get_an_env_that_was_defined_in_a_notebook(train):
    class Local(Counter):
        pass

    gymnasium.register("Notebook-v0", Local, max_episode_steps=4)
    assert train("env=gym env.id=Notebook-v0 env.workers=1 steps=1").summary["length_mean"] == 4


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("raise", 0, "Env 0 failed in a step, 2 steps into its episode: KeyError: 'gearbox'"),
        (
            "raise",
            2,
            r"Worker 0 \(envs 0 to 1\): Env 0 failed .* KeyError: 'gearbox' \(at .*toy_envs",
        ),
        ("exit", 2, r"Worker 0 \(envs 0 to 1\) exited with status 7 in env 0"),
        ("segfault", 2, "Worker 0 .* was killed by SIGSEGV in env 0"),
        ("hang", 2, "Worker 0 .* hung in env 0: no answer for env.timeout=1 s"),
        ("shape", 0, r"has the shape \(1,\), but its space has \(2,\)"),
        ("blank", 0, r"Env 0 returned nan as its observation\[1\] at step 3 of training"),
    ],
)
def test_a_failing_env_is_named_and_leaves_nothing_behind(train, fault, workers, message):
    with pytest.raises(RunError, match=message):
        train(f"{gym('Counter', workers)} +env.kwargs.fault={fault} env.timeout=1")
    assert not workers_of(psutil.Process())


def test_hung_workers_end_when_their_parent_is_killed():
    before = set(Path("/dev/shm").glob("*rlrun*"))
    process = start(f"train {TINY['ppo']} {gym('Counter', 2)} +env.kwargs.fault=hang")
    assert process.stderr.readline().startswith("hanging")
    workers = workers_of(psutil.Process(process.pid))
    os.kill(process.pid, signal.SIGKILL)
    finish(process)
    assert len(workers) == 4  # two for training and two for evaluation
    wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers), 20)
    assert set(Path("/dev/shm").glob("*rlrun*")) == before


def test_the_control_period_includes_a_wrappers_action_repeat():
    skip = "{target:gymnasium.wrappers.MaxAndSkipObservation,kwargs:{skip:4}}"
    with Driver(f"env=gym env.id=Pendulum-v1 env.wrappers=[{skip}]", size=1) as driver:
        assert driver.env.spec.dt == 0.2
