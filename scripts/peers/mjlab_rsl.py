"""An mjlab task with its own rsl_rl trainer and settings, as its `train` command runs them."""

import dataclasses

import mjlab.tasks  # noqa: F401 (registers the tasks)
from mjlab.envs import ManagerBasedRlEnv
from mjlab.rl import MjlabOnPolicyRunner, RslRlVecEnvWrapper
from mjlab.tasks import registry
from mjlab.utils.torch import configure_torch_backends

from scripts.peers.job import Job, steady_speed


def speed(job: Job) -> float:
    configure_torch_backends()  # turns TF32 on
    settings, agent = registry.load_env_cfg(job.env_id), registry.load_rl_cfg(job.env_id)
    settings.scene.num_envs, agent.num_steps_per_env = job.envs, job.rollout_steps
    agent.logger = "tensorboard"  # and without a folder it writes nothing
    device = "cuda:0" if job.device == "cuda" else "cpu"
    env = RslRlVecEnvWrapper(ManagerBasedRlEnv(settings, device), agent.clip_actions)
    runner = MjlabOnPolicyRunner(env, dataclasses.asdict(agent), None, device)

    def iterate() -> int:
        runner.learn(1)
        return job.envs * job.rollout_steps

    return steady_speed(iterate, job.seconds)
