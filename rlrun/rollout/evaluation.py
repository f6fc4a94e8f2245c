"""Scores a policy over whole episodes, deterministically and with frozen statistics."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlrun.config.schema import Conditions, Config
from rlrun.config.section import Auto, settled
from rlrun.core.ranks import Ranks
from rlrun.core.seeds import Stream
from rlrun.engine import (
    CompileError,
    FastSteps,
    NotRecordable,
    compile_steps,
    configure_cpu,
    configure_cuda,
    is_asynchronous,
    measure,
)
from rlrun.engine.cpu.threads import eager_threads
from rlrun.errors import UsageError
from rlrun.policy import Policy
from rlrun.policy.normalizer import Normalizer, Tally
from rlrun.rollout.conditions import build_env, episode_limit
from rlrun.rollout.episodes import Episodes
from rlrun.sim.contract import Batch, Env, Spec
from rlrun.sim.simulator import Simulator

# The best checkpoint is chosen on one set of episodes and scored on another, so that its score
# does not include the luck that got it chosen. Training uses neither.
Seeds = Literal["selection", "fresh"]


class EvaluationSettings(NamedTuple):
    seed: int
    episodes: int
    episode_cap: int | Auto
    most_threads: int
    cores: int  # for the simulator
    is_captured: bool  # as a graph, where the device has those

    @classmethod
    def of(cls, config: Config, cores: int) -> "EvaluationSettings":
        episodes, threads = settled(config.eval.episodes), settled(config.threads)
        return cls(
            config.seed, episodes, config.episode_cap, threads, cores, config.compile is True
        )


@dataclass(frozen=True)
class Score:
    returns: np.ndarray
    lengths: np.ndarray
    is_capped: np.ndarray  # cut at `episode_cap`, and not ended by the env

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def cut_note(self) -> str | None:
        if not self.is_capped.any():
            return None
        return (
            f"{self.is_capped.sum()} of the {len(self.returns)} episodes did not end by "
            f"themselves, and were cut at episode_cap={self.lengths.max()}."
        )

    def plain(self) -> dict[str, float]:
        return {
            "episodes": len(self.returns),
            "return_mean": self.mean,
            "return_std": float(self.returns.std()),
            "return_min": float(self.returns.min()),
            "return_max": float(self.returns.max()),
            "length_mean": float(self.lengths.mean()),
            "capped_episodes": int(self.is_capped.sum()),
        }


class Evaluator:
    """Plays the same episodes under each of `variants`, all in one batch.

    `film` wraps the env to take its pictures, and `statistics` is told of every observation.
    """

    def __init__(
        self,
        policy: Policy,
        simulator: Simulator,
        variants: Sequence[Conditions],
        settings: EvaluationSettings,
        extra_noise: Tensor | None = None,
        film: Callable[[Env], Env] | None = None,
        statistics: Normalizer | None = None,
    ) -> None:
        self._seed, self._episodes, self._variants = settings.seed, settings.episodes, len(variants)
        self._waves = math.ceil(settings.episodes / simulator.spec.widest_batch)
        size = math.ceil(settings.episodes / self._waves) * len(variants)
        # Chosen here, so that a score rounds alike during training and after it.
        self._threads = min(_useful_threads(policy, size), settings.most_threads)
        device = policy.weights.device
        batch = Batch(
            size, device, autoreset=False, cores=settings.cores, renders=bool(film), is_scored=True
        )
        self._env = build_env(simulator, batch, variants, extra_noise)
        self._limit = episode_limit(settings.episode_cap, simulator.spec)
        env = film(self._env) if film else self._env
        with torch.device(batch.device):
            self._tally = Tally(statistics, size) if statistics else None
        self._player = Episodes(
            env, policy, "an evaluation", tally=self._tally, repeat=len(variants)
        )
        self._fast = FastSteps()
        if settings.is_captured and is_asynchronous(device) and not film:
            # A plain graph launches eager code's kernels, so the score is the same without it.
            with configure_cuda(device), contextlib.suppress(NotRecordable, CompileError):
                steps = self._player.steps
                self._fast = compile_steps(steps, 1, 1, lambda _: None, backend="graph")

    def scores(self, seeds: Seeds, episode_cap: int | None = None) -> list[Score]:
        """A score for each variant. `episode_cap` replaces the config's."""
        limit = self._env.spec.max_steps or episode_cap or self._limit
        self._env.renew()
        with configure_cpu(self._threads), configure_cuda(self._env.batch.device):
            waves = [self._play((self._seed, seeds, wave), limit) for wave in range(self._waves)]
        if self._tally:
            self._tally.commit(Ranks())
        returns, lengths, is_capped = (
            torch.cat(parts).view(-1, self._variants)[: self._episodes].T.numpy()
            for parts in zip(*waves, strict=True)
        )
        return list(map(Score, returns, lengths, is_capped))

    def close(self) -> None:
        self._env.close()

    def _play(self, stream: Stream, limit: int) -> list[Tensor]:
        player = self._player
        player.play(stream, limit)
        self._fast.read_faults()()
        player.watchdog.check()
        results = (player.returns, player.lengths, player.is_running)
        return [each.to("cpu", copy=True) for each in results]


def _useful_threads(policy: Policy, envs: int) -> int:
    with torch.device(policy.weights.device):
        obs = policy.obs_layout.blank(1)
    cost = measure(lambda: policy.forward(obs, policy.fresh_memory(obs)))
    return eager_threads(replace(cost, multiplications=envs * cost.multiplications))


def check_policy_fits(policy: Policy, spec: Spec, source: str) -> None:
    """Refuse a policy whose observations or actions would mean something else in this env."""
    pairs = {
        "observation": (policy.obs_layout.space, spec.observations),
        "action": (policy.head.action_layout.space, spec.actions),
    }
    for role, (trained, given) in pairs.items():
        if not trained.matches(given, role):
            raise UsageError(
                f"The policy in {source} was trained on another {role} space ({trained}) "
                f"than this environment has ({given})."
            )
