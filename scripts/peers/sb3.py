"""Stable-Baselines3's PPO, and sb3-contrib's ARS and recurrent PPO."""

import time
from typing import Any

import torch
from sb3_contrib import ARS, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from scripts.peers.job import Job, steady_speed

_ACTIVATIONS = {"tanh": torch.nn.Tanh, "elu": torch.nn.ELU}


def _speed(model: Any, steps_per_iteration: int, seconds: float) -> float:
    def iterate() -> int:
        before = model.num_timesteps
        model.learn(steps_per_iteration, reset_num_timesteps=False)
        return int(model.num_timesteps - before)

    return steady_speed(iterate, seconds)


def speed(job: Job) -> float:
    torch.set_num_threads(job.threads)
    env, samples = make_vec_env(job.env_id, job.envs, job.seed), job.envs * job.rollout_steps
    layers = list(job.hidden)
    shape: dict[str, Any] = {
        "net_arch": {"pi": layers, "vf": layers},
        "activation_fn": _ACTIVATIONS[job.activation],
    }
    algorithm, policy = (
        PPO,
        "MultiInputPolicy" if hasattr(env.observation_space, "spaces") else "MlpPolicy",
    )
    if job.network == "gru":  # its nearest is an LSTM
        algorithm, policy, shape["lstm_hidden_size"] = RecurrentPPO, "MlpLstmPolicy", 64
    elif job.network == "cnn":
        policy, shape["features_extractor_kwargs"] = "CnnPolicy", {"features_dim": 256}
    model = algorithm(
        policy,
        env,
        n_steps=job.rollout_steps,
        batch_size=samples // job.minibatches,
        n_epochs=job.epochs,
        policy_kwargs=shape,
        device=job.device,
    )
    return _speed(model, samples, job.seconds)


def ars_speed(job: Job) -> float:
    """It plays its candidates one after another, so a few of them have the speed of many."""
    torch.set_num_threads(job.threads)
    return _speed(
        ARS("LinearPolicy", make_vec_env(job.env_id), n_delta=2, device="cpu"), 1, job.seconds
    )


def solve_pendulum(job: Job) -> dict[str, float]:
    """RL Zoo's recipe until 100 episodes reach -175. The evaluations are not held against it."""
    torch.set_num_threads(job.threads)
    options: dict[str, Any] = {
        "n_steps": 1024,
        "gamma": 0.9,
        "learning_rate": 1e-3,
        "use_sde": True,
        "sde_sample_freq": 4,
    }
    model = PPO("MlpPolicy", make_vec_env(job.env_id, 4, job.seed), seed=job.seed, **options)
    judges, excused = make_vec_env(job.env_id, 100, seed=10_000), 0.0
    while model.num_timesteps < 200_000:
        model.learn(4096, reset_num_timesteps=False)
        started = time.perf_counter()
        mean: Any = evaluate_policy(model, judges, 100)[0]
        excused += time.perf_counter() - started
        if mean >= -175:
            return {"is_solved": True, "excused_seconds": excused}
    return {"is_solved": False, "excused_seconds": excused}


def start(job: Job) -> None:
    """The shortest training that saves a model."""
    torch.set_num_threads(job.threads)
    env, samples = make_vec_env(job.env_id, job.envs), job.envs * job.rollout_steps
    shape = {"batch_size": samples // job.minibatches, "n_epochs": job.epochs}
    PPO("MlpPolicy", env, n_steps=job.rollout_steps, **shape).learn(1).save(job.path)


def resume(job: Job) -> None:
    torch.set_num_threads(job.threads)
    model = PPO.load(job.path, make_vec_env(job.env_id, job.envs))
    model.learn(1, reset_num_timesteps=False).save(job.path)


def evaluate(job: Job) -> None:
    torch.set_num_threads(job.threads)
    evaluate_policy(PPO.load(job.path), make_vec_env(job.env_id, 25), 100)


def calls_per_second(job: Job) -> float:
    torch.set_num_threads(job.threads)
    model = PPO.load(job.path)
    observation = model.observation_space.sample()
    return steady_speed(
        lambda: len(model.predict(observation, deterministic=True)[:1]), job.seconds
    )
