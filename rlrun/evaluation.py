"""Scores a policy over whole episodes, deterministically and with frozen statistics."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rlrun.config.env import GymConfig, MujocoConfig
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.engine import configure_cpu
from rlrun.errors import UsageError
from rlrun.policy import Policy
from rlrun.policy.normalizer import Normalizer, Tally
from rlrun.rollout.episodes import Episodes
from rlrun.rollout.threads import eager_threads
from rlrun.sim.contract import Batch, Env, Spec
from rlrun.sim.simulator import Simulator
from rlrun.team import Team
from rlrun.world import episode_limit, make_world

# The best checkpoint is chosen on one set of episodes and scored on another, so that its score
# does not include the luck that got it chosen. Training uses neither.
Seeds = Literal["selection", "fresh"]

# The most episodes that are played at once. The rest follow in waves.
_WIDEST_WAVE = {GymConfig: 32, MujocoConfig: 256}
_WIDEST_TENSOR_WAVE = 4096


@dataclass(frozen=True)
class Score:
    returns: np.ndarray
    lengths: np.ndarray

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    def plain(self) -> dict[str, float]:
        return {
            "episodes": len(self.returns),
            "return_mean": self.mean,
            "return_std": float(self.returns.std()),
            "return_min": float(self.returns.min()),
            "return_max": float(self.returns.max()),
            "length_mean": float(self.lengths.mean()),
        }


class Evaluator:
    """Plays the same episodes under each of `variants`, all in one batch.

    `film` wraps the env to take its pictures, and `statistics` is told of every observation.
    """

    def __init__(
        self,
        policy: Policy,
        simulator: Simulator,
        variants: Sequence[Config],
        episodes: int,
        cores: int,
        extra_noise: Tensor | None = None,
        film: Callable[[Env], Env] | None = None,
        statistics: Normalizer | None = None,
    ) -> None:
        self._seed, self._episodes, self._variants = variants[0].seed, episodes, len(variants)
        self._waves = math.ceil(episodes / widest_wave(variants[0]))
        size = math.ceil(episodes / self._waves) * len(variants)
        # Chosen here, so that a score rounds alike during training and after it.
        useful = eager_threads(size * policy.multiplications)
        self._threads = min(useful, settled(variants[0].threads))
        device = policy.weights.device
        batch = Batch(
            size, device, autoreset=False, cores=cores, renders=bool(film), is_scored=True
        )
        self._env = make_world(simulator, batch, variants, extra_noise)
        limit = episode_limit(variants[0], simulator.spec)
        env = film(self._env) if film else self._env
        with torch.device(batch.device):
            self._tally = Tally(statistics, size) if statistics else None
        self._player = Episodes(
            env, policy, limit, "an evaluation", tally=self._tally, repeat=len(variants)
        )

    def scores(self, seeds: Seeds) -> list[Score]:
        """A score for each variant."""
        self._env.renew()
        with configure_cpu(self._threads):
            waves = [self._player.play((self._seed, seeds, wave)) for wave in range(self._waves)]
        if self._tally:
            self._tally.commit(Team())
        returns, lengths = (
            torch.cat(parts).view(-1, self._variants)[: self._episodes].T.cpu().numpy()
            for parts in zip(*waves, strict=True)
        )
        return list(map(Score, returns, lengths))

    def close(self) -> None:
        self._env.close()


def widest_wave(config: Config) -> int:
    return _WIDEST_WAVE.get(type(config.env), _WIDEST_TENSOR_WAVE)


def check_policy_fits(policy: Policy, spec: Spec, source: str) -> None:
    """Refuse a policy whose observations or actions would mean something else in this env."""
    pairs = {
        "observation": (policy.frames.space, spec.observations),
        "action": (policy.head.commands.space, spec.actions),
    }
    for role, (trained, given) in pairs.items():
        if not trained.matches(given, role):
            raise UsageError(
                f"The policy in {source} was trained on another {role} space ({trained}) "
                f"than this environment has ({given})."
            )
