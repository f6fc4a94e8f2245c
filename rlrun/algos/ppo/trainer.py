"""One iteration of PPO: collect, estimate advantages, update."""

import functools
import math
import time

import torch
from torch import Tensor

from rlrun.algos.contract import Algorithm, Iteration, Setup, Workload, require_finite
from rlrun.algos.ppo.advantages import gae, normalized
from rlrun.algos.ppo.collect import Collector
from rlrun.algos.ppo.model import LOG_STD, ActorCritic
from rlrun.algos.ppo.update import DIAGNOSTICS, GRADIENT_NORM, Updater
from rlrun.config.algo import PpoConfig
from rlrun.config.combinations import check_minibatches, refuse_if_set, sequence_steps
from rlrun.config.optim import LambConfig
from rlrun.config.schema import Config
from rlrun.noise import seeded_generator
from rlrun.policy import Policy

# The operators in each of the two steps, in the unit of `Workload.calls`.
_ROLLOUT_CALL, _UPDATE_CALL = 1.8, 2.7


class PpoTrainer(Algorithm):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        config, team = setup.config, setup.team
        assert isinstance(config.algo, PpoConfig)
        self._config, self._algo, self._team = config, config.algo, team
        self.policy = setup.policy
        self.env = setup.make_env(self._algo.num_envs // team.size, autoreset=True)
        generator = seeded_generator("cpu", config.seed, "critic")
        self.model = ActorCritic(self.policy, self._algo, self.env.spec.critic_width, generator)
        self.collector = Collector(self.env, self.model, self._algo)
        inputs, rollout = self.collector.inputs, self.collector.rollout
        self.updater = Updater(self.model, inputs, rollout, config, self._algo, team)
        self.engine_steps = [self.collector.stepper.step, *self.updater.steps]

    @staticmethod
    def workload(config: Config, policy: Policy, episode_limit: int, ranks: int) -> Workload:
        algo = config.algo
        assert isinstance(algo, PpoConfig)
        check_minibatches(config, algo, ranks)
        if not policy.head.box_width:
            for key in ("algo.initial_std", "algo.noise_correlation"):
                refuse_if_set(algo, key, "continuous actions")
        envs = algo.num_envs // ranks
        samples = envs * algo.rollout_steps
        rows = samples // algo.minibatches
        iterations = math.ceil(config.steps / (samples * ranks))
        unrolled = sequence_steps(config, algo) - 1
        update_calls = algo.epochs * algo.minibatches * (_UPDATE_CALL + 1.3 * unrolled)
        sample_bytes = 2 * policy.input_bytes + 12 * policy.head.width + 8 * algo.epochs + 100
        return Workload(
            envs=envs,
            calls=iterations * (algo.rollout_steps * _ROLLOUT_CALL + update_calls),
            compile_seconds=25 + 3 * unrolled,
            rows_per_call=rows,
            network_rows=iterations * samples * (3 + 6 * algo.epochs),
            # Actor and critic each keep every activation and its gradient.
            bytes=samples * sample_bytes + 16 * rows * policy.activations + 64 * policy.layout.size,
        )

    @staticmethod
    def output_gain(config: Config) -> float:
        # A LAMB step is a share of the layer's size, so a tiny layer would take long to grow.
        return 0.3 if isinstance(config.optim, LambConfig) else 0.01

    def restart_episodes(self, iteration: int) -> None:
        self.collector.restart_episodes((self._config.seed, "start", self._team.rank, iteration))

    def iterate(self, iteration: int, steps_done: int) -> Iteration:
        algo, team = self._algo, self._team
        steps = algo.num_envs * algo.rollout_steps
        stream = (self._config.seed, "train", team.rank, iteration)
        started = time.perf_counter()
        ended = self.collector.collect(stream, iteration * algo.rollout_steps)
        episodes, return_sum, length_sum = team.sum_(ended).tolist()
        collected = time.perf_counter()

        self._estimate_advantages()
        self.updater.rate.plan(iteration, math.ceil(self._config.steps / steps))
        means = self.updater.learn(seeded_generator(self.env.batch.device, *stream, "shuffle"))
        self.collector.commit_statistics(team)
        self.model.publish()
        require_finite({"the loss": means, "a weight": self.model.weights}, iteration, steps_done)
        seconds = {
            "time/collect": collected - started,
            "time/learn": time.perf_counter() - collected,
        }
        scalars = functools.partial(self._scalars, means, seconds)
        return Iteration(steps, int(episodes), return_sum, length_sum, scalars)

    def _estimate_advantages(self) -> None:
        algo, rollout = self._algo, self.collector.rollout
        scale = self.collector.reward_scale(self._team)
        advantages = gae(
            rollout["reward"] / scale if algo.scale_rewards else rollout["reward"],
            rollout["value"],
            self.collector.next_values(),
            rollout["terminated"],
            rollout["truncated"],
            algo.gamma,
            algo.gae_lambda,
        )
        torch.add(advantages, rollout["value"], out=self.updater.returns)
        self.updater.advantages.copy_(normalized(advantages, self._team))

    def _scalars(self, means: Tensor, seconds: dict[str, float]) -> dict[str, float]:
        scalars = dict(zip((*DIAGNOSTICS, GRADIENT_NORM), means.tolist(), strict=True))
        scalars["train/lr"] = float(self.updater.rate.current)
        returns = self.updater.returns
        if variance := float(returns.var(correction=0)):
            unexplained = float((returns - self.collector.rollout["value"]).var(correction=0))
            scalars["train/explained_variance"] = 1 - unexplained / variance
        if LOG_STD in self.model.views:
            scalars["train/action_std"] = float(self.model.views[LOG_STD].exp().mean())
        return scalars | seconds
