"""rsl_rl's PPO on EnvPool."""

import os
from typing import Any

import envpool
import torch
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from scripts.peers.job import Job, steady_speed


class _Pool:
    """As much of rsl_rl's VecEnv as its runner uses."""

    def __init__(self, job: Job) -> None:
        cores = len(os.sched_getaffinity(0))
        self._pool = envpool.make_gymnasium(
            job.env_id, num_envs=job.envs, num_threads=cores, seed=job.seed
        )
        self.num_envs, self.num_actions = job.envs, self._pool.action_space.shape[0]
        self.device, self.cfg = "cpu", dict[str, Any]()
        self._latest = self._pool.reset()[0]

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": torch.from_numpy(self._latest).float()}, [self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[Any, ...]:
        self._latest, reward, terminated, truncated, _ = self._pool.step(actions.numpy())
        done, extras = (
            torch.from_numpy(terminated | truncated),
            {"time_outs": torch.from_numpy(truncated)},
        )
        return self.get_observations(), torch.from_numpy(reward).float(), done, extras


def speed(job: Job) -> float:
    torch.set_num_threads(job.threads)
    network = {"class_name": "MLPModel", "hidden_dims": job.hidden, "activation": job.activation}
    config = {
        "num_steps_per_env": job.rollout_steps,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": job.epochs,
            "num_mini_batches": job.minibatches,
        },
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }
    runner = OnPolicyRunner(_Pool(job), config, device=job.device)

    def iterate() -> int:
        runner.learn(1)
        return job.envs * job.rollout_steps

    return steady_speed(iterate, job.seconds)
