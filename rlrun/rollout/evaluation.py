"""Scores a policy over whole episodes, with frozen statistics."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlrun.config.schema import Conditions, Config
from rlrun.config.section import Auto, settled
from rlrun.core.ranks import Ranks
from rlrun.core.reports import admit_tags
from rlrun.core.seeds import Stream
from rlrun.core.tensors import Tensors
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
from rlrun.rollout.episodes import ScoredEpisodes
from rlrun.rollout.score import Score
from rlrun.sim.contract import Batch, Env, Simulator, Spec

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


class _Wave(NamedTuple):
    outcomes: list[Tensor]
    reports: Tensors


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
        extra_errors: Mapping[str, Tensor] | None = None,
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
        self._env = build_env(simulator, batch, variants, extra_errors)
        self._limit = episode_limit(settings.episode_cap, simulator.spec)
        self._policy, self._played_env = policy, film(self._env) if film else self._env
        with torch.device(batch.device):
            self._tally = Tally(statistics, size) if statistics else None
        self._is_captured = settings.is_captured and is_asynchronous(device) and not film
        self._players: dict[bool, tuple[ScoredEpisodes, FastSteps]] = {}
        self._player(policy.samples)

    def scores(
        self, seeds: Seeds, episode_cap: int | None = None, samples: bool | None = None
    ) -> list[Score]:
        """A score for each variant. The arguments replace the config's and the policy's own."""
        limit = self._env.spec.max_steps or episode_cap or self._limit
        samples = self._policy.samples if samples is None else samples
        self._env.renew()
        with configure_cpu(self._threads), configure_cuda(self._env.batch.device):
            waves = [
                self._play((self._seed, seeds, wave), limit, samples) for wave in range(self._waves)
            ]
        if self._tally:
            self._tally.commit(Ranks())

        def by_variant(parts: Iterable[Tensor]) -> np.ndarray:
            return torch.cat(list(parts)).view(-1, self._variants)[: self._episodes].T.numpy()

        returns, lengths, is_capped, is_terminated = map(
            by_variant, zip(*(wave.outcomes for wave in waves), strict=True)
        )
        tags: list[str] = []
        admit_tags(tags, (tag for wave in waves for tag in wave.reports))
        absent = torch.full((self._env.batch.size,), torch.nan, dtype=torch.float64)
        reports = {tag: by_variant(wave.reports.get(tag, absent) for wave in waves) for tag in tags}
        each_variants = [{tag: x[i] for tag, x in reports.items()} for i in range(self._variants)]
        score = functools.partial(Score, is_sampled=samples)
        return list(map(score, returns, lengths, is_capped, is_terminated, each_variants))

    def close(self) -> None:
        self._env.close()

    def _player(self, samples: bool) -> tuple[ScoredEpisodes, FastSteps]:
        if samples not in self._players:
            env, fast = self._played_env, FastSteps()
            player = ScoredEpisodes(env, self._policy, self._tally, self._variants, samples)
            if self._is_captured:
                # A plain graph launches eager code's kernels, so the score is the same without it.
                suppressing = contextlib.suppress(NotRecordable, CompileError)
                with configure_cuda(env.batch.device), suppressing:
                    fast = compile_steps(player.steps, 1, 1, lambda _: None, backend="graph")
            self._players[samples] = player, fast
        return self._players[samples]

    def _play(self, stream: Stream, limit: int, samples: bool) -> _Wave:
        player, fast = self._player(samples)
        player.play(stream, limit)
        fast.read_faults()()
        player.watchdog.check()
        outcomes = (player.returns, player.lengths, player.is_running, player.is_terminated)
        reports = {}
        if taken := self._env.take_reports():
            totals, counts = taken.values.cpu()
            reports = dict(zip(taken.tags, totals / counts, strict=True))
        return _Wave([each.to("cpu", copy=True) for each in outcomes], reports)


def _useful_threads(policy: Policy, envs: int) -> int:
    with torch.device(policy.weights.device):
        obs = policy.blank(1)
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
