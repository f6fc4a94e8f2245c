"""The jobs that are timed. Each trainer gets the same networks, shapes and epochs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from scripts.bench import limits
from scripts.peers.job import Job

PEERS = {
    "Rejax": "jax_rejax:speed",
    "evosax": "jax_evosax:speed",
    "rsl_rl": "rsl:speed",
    "SB3": "sb3:speed",
    "sb3-contrib": "sb3:ars_speed",
    "mjlab's rsl_rl": "mjlab_rsl:speed",
}


@dataclass(frozen=True)
class Workload:
    job: Job
    env: str  # rlrun's overrides for the job's environment, and any others
    steps: int  # a few seconds' worth, on two cores or on a GPU
    peers: tuple[str, ...] = ()
    limit: Callable[[Job], float] | None = None
    # Another workload to give the ratio to, where no peer has the feature.
    baseline: str | None = None
    needs: str | None = None  # a package without which it is skipped

    def overrides(self) -> list[str]:
        job, layers = self.job, f"policy.hidden={list(self.job.hidden)}".replace(" ", "")
        if job.rollout_steps:
            shape = (
                f"algo.num_envs={job.envs} algo.rollout_steps={job.rollout_steps} "
                f"algo.minibatches={job.minibatches} algo.epochs={job.epochs} "
                f"policy={job.network} {layers} policy.activation={job.activation}"
            )
        else:
            policy = f"policy=mlp {layers}" if job.hidden else "policy=linear"
            shape = f"algo=ars algo.directions={job.envs // 2} {policy} optim=sgd"
        common = f"recipe=none compile=true steps={self.steps} eval.every=0 eval.episodes=2"
        return f"{common} {shape} {self.env}".split()

    def describe(self) -> str:
        job, layers = self.job, "x".join(map(str, self.job.hidden))
        parts = [job.env_id.rpartition(":")[2].rpartition("-v")[0] or job.env_id]
        if job.rollout_steps:
            parts += [f"{job.envs} x {job.rollout_steps}", f"{job.minibatches} x {job.epochs}"]
        else:
            parts += [f"ARS with {job.envs // 2} directions"]
        if job.hidden not in ((), Job.hidden):
            parts.append(f"{layers} {job.activation}")
        return ", ".join(parts)


def _physics(env_name: str) -> Callable[[Job], float]:
    return partial(limits.physics, env_name=env_name)


_CARTPOLE, _PENDULUM, _CHEETAH = "CartPole-v1", "Pendulum-v1", "HalfCheetah-v5"
_WIDE = Job(_CARTPOLE, 1024, 32)

MAIN = {
    "wide": Workload(_WIDE, "env=cartpole", 1_500_000, ("Rejax", "SB3"), limits.matrix_products),
    "wide-pendulum": Workload(
        Job(_PENDULUM, 1024, 32),
        "env=pendulum",
        1_500_000,
        ("Rejax", "rsl_rl"),
        limits.matrix_products,
    ),
    "narrow": Workload(Job(_CARTPOLE, 4, 128), "env=cartpole", 600_000, ("Rejax", "SB3")),
    "cheetah": Workload(
        Job(_CHEETAH, 64, 64),
        "env=half_cheetah",
        160_000,
        ("rsl_rl", "SB3"),
        _physics("half_cheetah"),
    ),
    "hopper": Workload(
        Job("Hopper-v5", 64, 64), "env=hopper", 80_000, ("rsl_rl",), _physics("hopper")
    ),
    "single": Workload(
        Job(_CHEETAH, 1, 2048, 32, 10),
        f"env=gym env.id={_CHEETAH}",
        30_000,
        ("SB3",),
        limits.one_env,
    ),
    "population": Workload(
        Job(_PENDULUM, 1024, hidden=()), "env=pendulum", 60_000_000, ("evosax",)
    ),
    "population-32": Workload(
        Job(_PENDULUM, 64, hidden=()), "env=pendulum", 20_000_000, ("evosax",)
    ),
    "ars-cheetah": Workload(
        Job(_CHEETAH, 64, hidden=()),
        "env=half_cheetah",
        256_000,
        ("sb3-contrib",),
        _physics("half_cheetah"),
    ),
}


def _gym(name: str, envs: int, steps: int, network: str = "mlp", more: str = "") -> Workload:
    env_id = f"scripts.peers.envs:{name}-v0"
    return Workload(
        Job(env_id, envs, 32, network=network),
        f"env=gym env.id={env_id} {more}",
        steps,
        () if more else ("SB3",),
    )


def _pendulum(
    steps: int, envs: int, rollout: int = 32, peer: str = "rsl_rl", **shape: Any
) -> Workload:
    return Workload(Job(_PENDULUM, envs, rollout, **shape), "env=pendulum", steps, (peer,))


# Shapes and features that nothing was tuned for.
OTHERS = {
    "256x256": _pendulum(130_000, 1024, hidden=(256, 256), activation="elu"),
    "512x256x128": _pendulum(65_000, 1024, hidden=(512, 256, 128), activation="elu"),
    "16-envs": _pendulum(300_000, 16),
    "16384-envs": _pendulum(1_000_000, 16_384),
    "odd-sizes": _pendulum(600_000, 333, 25, minibatches=5, hidden=(50, 37)),
    "gru": _pendulum(100_000, 256, peer="SB3", network="gru"),
    "200-values": _gym("Wide", 64, 100_000),
    "dict": _gym("Dict", 64, 100_000),
    "cnn": _gym("Image", 16, 3_000, "cnn"),
    "ars-mlp": Workload(
        Job(_PENDULUM, 256, hidden=(32, 32)), "env=pendulum", 6_000_000, ("evosax",)
    ),
    "no-compiler": Workload(
        Job(_PENDULUM, 1024, 32), "env=pendulum compile=false", 500_000, ("rsl_rl",)
    ),
    "no-compiler-narrow": Workload(
        Job(_CARTPOLE, 4, 128), "env=cartpole compile=false", 15_000, ("SB3",)
    ),
    "lamb": Workload(_WIDE, "env=cartpole optim=lamb", 1_500_000, baseline="wide"),
    "latency": Workload(
        _WIDE,
        "env=cartpole latency.obs.lag=20..60ms latency.action.lag=10ms",
        1_200_000,
        baseline="wide",
    ),
    "12-terms": Workload(
        _WIDE, "env=task env.target=scripts.bench.terms:ManyTerms", 1_500_000, baseline="wide"
    ),
    "quadruped": Workload(
        Job("Quadruped", 512, 24, hidden=(128, 128), activation="elu"),
        "env=quadruped recipe=ppo_quadruped",
        150_000,
        limit=_physics("quadruped"),
    ),
    "1-worker": _gym("Slow", 32, 4096, more="env.workers=1"),
    "2-workers": replace(_gym("Slow", 32, 8192, more="env.workers=2"), baseline="1-worker"),
}

_ROBOT_NET: dict[str, Any] = {"hidden": (512, 256, 128), "activation": "elu"}
_GO1 = "Mjlab-Velocity-Flat-Unitree-Go1"

GPU = {
    "narrow": replace(MAIN["narrow"], steps=150_000, peers=("Rejax",)),
    "wide": Workload(_WIDE, "env=cartpole", 40_000_000, ("Rejax",)),
    "16k": Workload(Job(_CARTPOLE, 16_384, 32), "env=cartpole", 200_000_000, ("Rejax",)),
    "robot-net": _pendulum(30_000_000, 4096, 24, peer="Rejax", **_ROBOT_NET),
    "population": replace(MAIN["population"], steps=200_000_000),
    "population-8192": Workload(
        Job(_PENDULUM, 16_384, hidden=()), "env=pendulum", 3_000_000_000, ("evosax",)
    ),
    "go1": Workload(
        Job(_GO1, 4096, 24, epochs=5, **_ROBOT_NET),
        f"env=mjlab env.id={_GO1}",
        1_000_000,
        ("mjlab's rsl_rl",),
        needs="mjlab",
    ),
    # The job of the row above. It has no peer here, since mjlab needs an older MuJoCo.
    "quadruped": Workload(
        Job("Quadruped", 4096, 24, epochs=5, **_ROBOT_NET),
        "env=quadruped env.physics=warp",
        10_000_000,
        needs="mujoco_warp",
    ),
}
