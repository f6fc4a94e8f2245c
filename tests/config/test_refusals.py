import sys
from pathlib import Path

import pytest

from harness import cli, gym, task

CASES = {
    "algo.gama=0.9": "Did you mean algo.gamma?",
    "+algo.lrr=1": "algo.lrr is not a config key. Did you mean optim.lr?",
    "lr=1": "optim.lr",
    "+algo.sigma=1": "algo.sigma has no effect with algo=ppo",
    "algo=ars algo.epochs=2": "algo.epochs has no effect with algo=ars",
    "algo=ars policy.hidden=[8]": "choose policy=mlp",
    "algo=ars algo.precision=2": "without algo.sampling=graycode",
    "algo=ars algo.antithetic=false algo.lipschitz=true": "algo.antithetic=true",
    "algo=ars algo.directions=4 algo.top=5": "algo.top=5 must not exceed algo.directions=4",
    "algo=ars schedule=adaptive_kl": "schedule=adaptive_kl needs a KL",
    "env=cartpole algo.initial_std=2": "no effect without continuous actions",
    "env.name=cartpole": "write env=cartpole",
    "optim.name=lamb": "write optim=lamb",
    "algo=ars latency.obs.lag=1000 policy.action_history=0 algo.directions=2e7": "GB of memory",
    f"{task('Misbehaves')} +env.kwargs.sin=branch compile=true": "compile=false",
    "-m checkpoint.keep=1,2": "does not change a run's result",
    "-m seed=0,1 hydra.sweep.subdir=/elsewhere": "inside hydra.sweep.dir",
    "algo=sac": "The choices are: ars, custom, ppo",
    "recipe=ppo_poel": "Did you mean recipe=ppo_pole?",
    "algo=ars recipe=ppo_pole": "is for algo=ppo",
    "steps=0": "steps=0 must be greater than or equal to 1",
    "steps=1.5": "steps=1.5 must be a whole number",
    "seed=true": "seed=true must be a number",
    "seed=1,2": "Add -m",
    "optim.lr=nan": "optim.lr=NaN must be a finite number",
    "algo.gamma=1.5": "algo.gamma=1.5 must be less than or equal to 1",
    "policy.activation=gelu": "'tanh', 'relu', 'elu' or 'silu'",
    "policy.hidden=64": "such as [64,64]",
    "policy=cnn": "needs an image",
    "algo.num_envs=3 algo.rollout_steps=3 algo.minibatches=2": "must divide the 9 samples",
    "algo.num_envs=1 algo.rollout_steps=1 algo.minibatches=1": "is one sample",
    "device=cpu algo.num_envs=1e9": "GB of memory, and this machine has",
    "device=cpu algo=ars algo.directions=1e11": "GB of memory, and this machine has",
    "policy.hidden=[1e6,1e6]": "Lower policy.hidden",
    "schedule.warmup_steps=9 schedule.lr_decay_steps=9": "must be greater than",
    "device=gpu": "device=gpu must be auto, cpu, cuda or cuda:N",
    "device=cuda:99": "Use device=cpu",
    "env=LunarLander-v3": "env=gym env.id=LunarLander-v3",
    "env=gym": "env.id=",
    "env=gym env.id=CartPol-v1": "Did you mean: `CartPole`",
    "env=gym env.id=nowhere:Id-v0": "No module named 'nowhere'",
    "env=gym env.id=CartPole-v1 env.kwargs.x=1": "+env.kwargs.x=",
    "env=gym env.id=CartPole-v1 +env.kwargs.x=1": "unexpected keyword argument 'x'",
    f"{gym('Spaces')} +env.kwargs.observations=text": "has a Text at 'order'",
    "env=task env.target=toy_envs:Dot": "subclass of rlrun.sim.Task",
    "env.id=CartPole-v1": "choose env=gym",
    "latency.obs.lag=0..2 latency.obs.per_env=false": "for the whole run",
    "env=gym env.id=CartPole-v1 env.wrappers=[builtins:str]": "cannot be made with env.wrappers",
    "latency.obs.lag=-1": "such as 2, 1..4, 40ms or 20..60ms",
    "latency.obs.lag=4..1": "smaller end first",
    "latency.obs.lag=0.5..2": "must be whole",
    "latency.obs.lag=1e9": "the limit is 1000",
    "env=mountain_car latency.action.lag=10ms": "env.dt=0.02",
    "latency.action.lag=1 latency.action.initial=0.3": "outside the action space",
    "+latency.sensors.a.lag=1": "+latency.sensors.a.index=",
    "+latency.sensors.a.index=2": "from 0 to 1",
    "+latency.sensors.a.index=0..1 +latency.sensors.b.index=1": "overlaps",
    f"{task('Sensors')} +latency.sensors.imus.lag=1": "camera, imu, mode",
    "+randomize.mass=0.5..2": "gravity, length, motor_strength",
    "init_from=nowhere": "nowhere does not exist",
    "steps": "Write key=value",
    "--steps 5": "--steps is not a flag",
    "-m seed=0,1 algo.gamma=0.9,2": "algo.gamma=2",
    "-m seed=range(1000000000)": "10,000 jobs",
}


@pytest.mark.parametrize(("arguments", "message"), CASES.items())
def test_wrong_input_exits_2_with_the_fix_and_writes_nothing(arguments, message):
    result = cli(f"train {arguments}")
    assert result.status == 2
    assert message in result.err
    assert not list(Path().iterdir())


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    result = cli("tune")
    assert result.status == 2 and 'pip install ".[tune]"' in result.err
