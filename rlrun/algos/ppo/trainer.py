"""One iteration of PPO: collect, estimate advantages, update."""

import functools
import math
import time

import torch
from torch import Tensor

from rlrun.algos.contract import Algorithm, Iteration, Setup, Workload, require_finite
from rlrun.algos.ppo.advantages import gae, normalized
from rlrun.algos.ppo.collect import Collector
from rlrun.algos.ppo.lanes import can_split
from rlrun.algos.ppo.loss import DIAGNOSTICS, Loss
from rlrun.algos.ppo.model import LOG_STD, ActorCritic, critic_network
from rlrun.algos.ppo.update import GRADIENT_NORM, Updater
from rlrun.config.algo import PpoConfig
from rlrun.config.combinations import check_minibatches, refuse_if_set, sequence_steps
from rlrun.config.optim import LambConfig
from rlrun.config.schema import Config
from rlrun.config.section import settled
from rlrun.engine import Step
from rlrun.noise import seeded_generator
from rlrun.policy import Policy
from rlrun.policy.weights import WeightLayout
from rlrun.rollout.threads import threads_for
from rlrun.tensors import as_tensors

# The operators in a rollout step without its task, in an update, and in each further GRU step.
_ROLLOUT_OPERATORS, _UPDATE_OPERATORS, _UNROLLED_OPERATORS = 110, 260, 130

# Summing one lane's gradient takes as long as this many rows. A lane needs these multiplications.
_ROWS_PER_SUM, _WORK_PER_LANE = 16, 120_000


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
        targets = ("log_prob", "next_value", "advantage", "return")
        self.rollout = self.collector.rollout | {
            key: torch.zeros_like(self.collector.rollout["value"]) for key in targets
        }
        self._discounts = as_tensors(self._algo, "gamma", "gae_lambda")
        loss = Loss(self.model, self.collector.inputs, self.rollout, self._algo)
        self.updater = Updater(self.model, loss, config, self._algo, team)
        self._conclusion = Step(self._conclude_rollout)
        self.engine_steps = [self.collector.stepper.step, *self.updater.steps]
        if team.size == 1:  # an engine cannot replay the exchanges between ranks
            self.engine_steps.append(self._conclusion)

    @staticmethod
    def workload(config: Config, policy: Policy, ranks: int) -> Workload:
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
        update = (
            algo.epochs * algo.minibatches * (_UPDATE_OPERATORS + unrolled * _UNROLLED_OPERATORS)
        )
        sample_bytes = 2 * policy.input_bytes + 16 * policy.head.width + 8 * algo.epochs + 140
        return Workload(
            envs=envs,
            env_calls=iterations * algo.rollout_steps,
            operators=iterations * (algo.rollout_steps * _ROLLOUT_OPERATORS + update),
            compile_seconds=16 + 2 * unrolled,
            rows_per_call=rows,
            network_rows=iterations * samples * (3 + 6 * algo.epochs),
            # Actor and critic each keep every activation and its gradient.
            bytes=samples * sample_bytes + 16 * rows * policy.activations + 64 * policy.layout.size,
        )

    @staticmethod
    def useful_threads(config: Config, policy: Policy, workload: Workload) -> int:
        if not can_split(config, policy):
            return threads_for(config, policy, workload.rows_per_call)
        work = workload.rows_per_call * WeightLayout(critic_network(policy).weights).size
        # Each lane adds a gradient to sum, so the best number grows as the root of the rows.
        return min(math.isqrt(workload.rows_per_call // _ROWS_PER_SUM), work // _WORK_PER_LANE)

    def operator_threads(self) -> int:
        threads = settled(self._config.threads)
        if not can_split(self._config, self.policy):
            return threads
        # The threads are there for the lanes. A rollout step may be too small for them.
        return min(threads, threads_for(self._config, self.policy, self.env.batch.size))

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

        self.rollout["next_value"].copy_(self.collector.next_values())
        self._conclusion.run(1)
        self.updater.rate.plan(iteration, math.ceil(self._config.steps / steps))
        means = self.updater.learn(seeded_generator(self.env.batch.device, *stream, "shuffle"))
        self.model.publish()
        require_finite({"the loss": means, "a weight": self.model.weights}, iteration, steps_done)
        seconds = {
            "time/collect": collected - started,
            "time/learn": time.perf_counter() - collected,
        }
        scalars = functools.partial(self._scalars, means, seconds)
        return Iteration(steps, int(episodes), return_sum, length_sum, scalars)

    def _conclude_rollout(self) -> None:
        """Estimate the advantages, and move the normalizers for the next rollout."""
        rollout, team = self.rollout, self._team
        rollout["log_prob"].copy_(self.collector.log_probs())
        scale = self.collector.reward_scale(team)
        advantages = gae(
            rollout["reward"] / scale if self._algo.scale_rewards else rollout["reward"],
            rollout["value"],
            rollout["next_value"],
            rollout["terminated"],
            rollout["truncated"],
            **self._discounts,
        )
        rollout["return"].copy_(advantages + rollout["value"])
        rollout["advantage"].copy_(normalized(advantages, team))
        self.collector.commit_statistics(team)

    def _scalars(self, means: Tensor, seconds: dict[str, float]) -> dict[str, float]:
        scalars = dict(zip((*DIAGNOSTICS, GRADIENT_NORM), means.tolist(), strict=True))
        scalars["train/lr"] = float(self.updater.rate.current)
        returns = self.rollout["return"]
        if variance := float(returns.var(correction=0)):
            unexplained = float((returns - self.rollout["value"]).var(correction=0))
            scalars["train/explained_variance"] = 1 - unexplained / variance
        if LOG_STD in self.model.views:
            scalars["train/action_std"] = float(self.model.views[LOG_STD].exp().mean())
        return scalars | seconds
